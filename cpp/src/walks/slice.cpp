#include "walks/slice.hpp"

#include <cmath>
#include <limits>

// Stepping out node by node is slow in a heavy tail, and doubling at random sends the user's
// function far past the slice, where it may overflow. Here each end is found by galloping and
// bisection, which never looks more than twice as far as the slice reaches. If the slice has gaps,
// the ends can depend on the start; so a candidate counts only if it leads to the same ends.
namespace chordwalk {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// By then the bracket has shrunk by some eighty orders of magnitude, so the function is noisy. To
// stay put is exact, since the way back would take as many trials.
constexpr int kMostTrials = 400;
// The square of this is still finite in the user's function.
constexpr double kEndless = 1e100;
// Nodes farther out could not be counted exactly, so the grid is made coarser.
constexpr double kMostNodes = 0x1p48;

}  // namespace

void SliceSearch::shrink(Chord bracket, Rng& rng) {
  bracket_ = bracket;
  expanded_ = false;
  trials_ = 0;
  propose(rng);
}

void SliceSearch::expand(Chord chord, Chord window, Rng& rng) {
  chord_ = chord;
  origin_ = window.lower;
  width_ = window.upper - window.lower;
  expanded_ = true;
  trials_ = 0;
  phase_ = Phase::expanding;
  seek_ends(0);
  keep_seeking(rng);
}

void SliceSearch::answer(bool inside, Rng& rng) {
  if (phase_ != Phase::shrinking) {
    (inside ? in_ : out_) = asked_;
    return keep_seeking(rng);
  }
  if (!inside) return reject(rng);
  const double cell = expanded_ ? std::floor((candidate_ - origin_) / width_) : 0;
  if (cell == 0) return finish(candidate_);
  phase_ = Phase::checking;
  seek_ends(cell);
  keep_seeking(rng);
}

void SliceSearch::propose(Rng& rng) {
  if (++trials_ > kMostTrials) return finish(0);
  phase_ = Phase::shrinking;
  step_ = candidate_ = bracket_.lower + (bracket_.upper - bracket_.lower) * rng.uniform();
}

void SliceSearch::reject(Rng& rng) {
  (candidate_ < 0 ? bracket_.lower : bracket_.upper) = candidate_;
  propose(rng);
}

void SliceSearch::seek_ends(double cell) {
  cell_ = cell;
  upwards_ = false;
  in_ = 0;
  out_ = kInfinity;
}

void SliceSearch::keep_seeking(Rng& rng) {
  const auto index = [&](double away) { return upwards_ ? cell_ + away : cell_ + 1 - away; };
  for (;;) {
    if (out_ - in_ == 1) {
      (upwards_ ? found_.upper : found_.lower) = index(out_);
      if (upwards_) return found_ends(rng);
      seek_ends(cell_);
      upwards_ = true;
    }
    if (in_ > kMostNodes && phase_ == Phase::expanding) {
      if (width_ * in_ > kEndless) return finish(kInfinity);
      origin_ *= 0x1p24;
      width_ *= 0x1p24;
      seek_ends(0);
    }
    if (in_ > 8 * kMostNodes) return reject(rng);
    asked_ = out_ < kInfinity ? std::floor((in_ + out_) / 2) : std::fmax(1, 2 * in_);
    step_ = node(index(asked_));
    if (chord_.lower < step_ && step_ < chord_.upper) return;
    out_ = asked_;
  }
}

void SliceSearch::found_ends(Rng& rng) {
  if (phase_ == Phase::expanding) {
    ends_ = found_;
    bracket_ = overlap({node(ends_.lower), node(ends_.upper)}, chord_);
    return propose(rng);
  }
  const bool same = found_.lower == ends_.lower && found_.upper == ends_.upper;
  return same ? finish(candidate_) : reject(rng);
}

void SliceSearch::finish(double step) {
  step_ = step;
  phase_ = Phase::done;
}

}  // namespace chordwalk
