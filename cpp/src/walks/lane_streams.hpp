#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "chordwalk/chain.hpp"
#include "chordwalk/detail/aligned.hpp"

namespace chordwalk {

/// The random streams of a lane group, side by side, for a kernel to draw from.
class LaneStreams {
 public:
  /// Spare lanes repeat the first chain.
  void take(std::span<const Chain> chains) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const Rng::State& state = chains[lane < chains.size() ? lane : 0].rng.state();
      for (std::size_t word = 0; word < state.size(); ++word) words_[word][lane] = state[word];
    }
  }

  void give_back(std::span<Chain> chains) const {
    for (std::size_t c = 0; c < chains.size(); ++c) {
      chains[c].rng = Rng({words_[0][c], words_[1][c], words_[2][c], words_[3][c]});
    }
  }

  [[nodiscard]] std::uint64_t* words() { return words_[0]; }

 private:
  detail::Rows<std::uint64_t> words_{std::tuple_size_v<Rng::State>, kLanes};
};

}  // namespace chordwalk
