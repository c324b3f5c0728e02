#pragma once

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
  /// First steps out from a window, on the grid that it spans, until both ends are outside.
  void expand(Chord chord, Chord window, Rng& rng);
  void answer(bool inside, Rng& rng);

  [[nodiscard]] bool done() const { return phase_ == Phase::done; }
  /// Whether the step in question may be the one taken, and is not just the end of a bracket.
  [[nodiscard]] bool proposing() const { return phase_ == Phase::shrinking; }
  /// The step in question, or when done, the step to take. It is infinite if the slice has no end.
  [[nodiscard]] double step() const { return step_; }

 private:
  enum class Phase { expanding, shrinking, checking, done };

  void propose(Rng& rng);
  void reject(Rng& rng);
  void seek_ends(double cell);
  void keep_seeking(Rng& rng);
  void found_ends(Rng& rng);
  void finish(double step);
  [[nodiscard]] double node(double index) const { return origin_ + width_ * index; }

  Phase phase_ = Phase::done;
  double step_ = 0;
  double candidate_ = 0;
  int trials_ = 0;
  Chord chord_;
  Chord bracket_;

  // The grid. Cell i lies between nodes i and i + 1, and the chain stands in cell 0.
  double origin_ = 0;
  double width_ = 0;
  bool expanded_ = false;
  Chord ends_;   // The nodes at which stepping out ended.
  Chord found_;  // The same, for the search under way.
  // That search, in nodes from its cell: the farthest known inside and the nearest known outside.
  double cell_ = 0;
  bool upwards_ = false;
  double in_ = 0;
  double out_ = 0;
  double asked_ = 0;
};

/// The steps that are in both.
inline Chord overlap(Chord first, Chord second) {
  return {first.lower > second.lower ? first.lower : second.lower,
          first.upper < second.upper ? first.upper : second.upper};
}

}  // namespace chordwalk
