#pragma once

#include <array>
#include <cstddef>

#include "chordwalk/regions/chord.hpp"
#include "chordwalk/rng.hpp"

namespace chordwalk {

/// Finds a new point in a *slice*: any subset of a chord that holds the step 0 (Neal 2003).
///
/// It asks whether one step at a time is inside, and the caller answers. So the questions of many
/// chains can be put to the user's function together, each chain going at its own pace.
class SliceSearch {
 public:
  /// Searches a bracket around 0, which must not depend on where in it the chain stands.
  void shrink(Chord bracket, Rng& rng);
  /// First doubles a window until both its ends are outside the slice.
  void expand(Chord chord, Chord window, Rng& rng);
  void answer(bool inside, Rng& rng);

  [[nodiscard]] bool done() const { return phase_ == Phase::done; }
  /// Whether the step in question may be the one taken, and is not just the end of a bracket.
  [[nodiscard]] bool proposing() const { return phase_ == Phase::shrinking; }
  /// The step in question, or when done, the step to take. It is infinite if the slice has no end.
  [[nodiscard]] double step() const { return step_; }

 private:
  enum class Phase { expanding, shrinking, checking, done };
  enum class Known { no, inside, outside };
  struct End {
    double step;
    Known known;
  };

  void propose(Rng& rng);
  void reject(Rng& rng);
  void keep_expanding(Rng& rng);
  void keep_checking(Rng& rng);
  [[nodiscard]] bool ask_about_ends();
  [[nodiscard]] bool open() const;
  void finish(double step);

  Phase phase_ = Phase::done;
  double step_ = 0;
  double candidate_ = 0;
  Chord chord_;
  Chord bracket_;
  std::array<End, 2> ends_{};
  std::array<End, 2> widest_{};
  std::size_t asked_ = 0;
  int doublings_ = 0;
  int halvings_ = 0;
  int trials_ = 0;
};

/// The steps that are in both.
inline Chord overlap(Chord first, Chord second) {
  return {first.lower > second.lower ? first.lower : second.lower,
          first.upper < second.upper ? first.upper : second.upper};
}

}  // namespace chordwalk
