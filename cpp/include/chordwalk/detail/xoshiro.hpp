#pragma once

namespace chordwalk::detail {

/// One step of xoshiro256++ (Blackman and Vigna), on a word or on a vector of words.
/// Always inlined, so that no copy built for one instruction set can serve another.
template <class Word>
[[gnu::always_inline]] inline Word xoshiro(Word* state) {
  const Word sum = state[0] + state[3];
  const Word result = ((sum << 23) | (sum >> 41)) + state[0];
  const Word shifted = state[1] << 17;
  state[2] ^= state[0];
  state[3] ^= state[1];
  state[1] ^= state[2];
  state[0] ^= state[3];
  state[2] ^= shifted;
  state[3] = (state[3] << 45) | (state[3] >> 19);
  return result;
}

}  // namespace chordwalk::detail
