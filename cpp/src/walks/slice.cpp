#include "walks/slice.hpp"

#include <cmath>
#include <limits>

namespace chordwalk {
namespace {

// By then the bracket has shrunk by some eighty orders of magnitude, so the function is noisy. To
// stay put is exact, since the way back would take as many trials.
constexpr int kMostTrials = 400;
// The square of this is still finite in the user's function.
constexpr double kEndless = 1e100;

}  // namespace

void SliceSearch::shrink(Chord bracket, Rng& rng) {
  bracket_ = bracket;
  doublings_ = trials_ = 0;
  propose(rng);
}

void SliceSearch::expand(Chord chord, Chord window, Rng& rng) {
  chord_ = chord;
  ends_ = {{{window.lower, Known::no}, {window.upper, Known::no}}};
  doublings_ = trials_ = 0;
  phase_ = Phase::expanding;
  keep_expanding(rng);
}

void SliceSearch::answer(bool inside, Rng& rng) {
  if (phase_ != Phase::shrinking) {
    ends_[asked_].known = inside ? Known::inside : Known::outside;
    return phase_ == Phase::expanding ? keep_expanding(rng) : keep_checking(rng);
  }
  if (!inside) return reject(rng);
  phase_ = Phase::checking;
  ends_ = widest_;
  halvings_ = 0;
  keep_checking(rng);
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

void SliceSearch::keep_expanding(Rng& rng) {
  while (!ask_about_ends()) {
    if (!open()) {
      widest_ = ends_;
      bracket_ = overlap({ends_[0].step, ends_[1].step}, chord_);
      return propose(rng);
    }
    const double width = ends_[1].step - ends_[0].step;
    if (width > kEndless) return finish(std::numeric_limits<double>::infinity());
    const std::size_t side = rng.below(2);
    ends_[side] = {ends_[side].step + (side == 0 ? -width : width), Known::no};
    ++doublings_;
  }
}

// The candidate is taken only if doubling from it could have reached the same bracket: none of the
// halves that hold it, and not the start, may have both ends outside.
void SliceSearch::keep_checking(Rng& rng) {
  for (;; ++halvings_) {
    if (halvings_ > 0 && (ends_[0].step > 0 || ends_[1].step < 0)) {
      if (ask_about_ends()) return;
      if (!open()) return reject(rng);
    }
    if (halvings_ == doublings_) return finish(candidate_);
    const double middle = (ends_[0].step + ends_[1].step) / 2;
    ends_[candidate_ < middle ? 1 : 0] = {middle, Known::no};
  }
}

/// Asks about an end, unless it is already known whether either is inside.
bool SliceSearch::ask_about_ends() {
  if (open()) return false;
  for (asked_ = 0; asked_ < 2; ++asked_) {
    step_ = ends_[asked_].step;
    if (ends_[asked_].known == Known::no && chord_.lower < step_ && step_ < chord_.upper) {
      return true;
    }
  }
  return false;
}

bool SliceSearch::open() const {
  return ends_[0].known == Known::inside || ends_[1].known == Known::inside;
}

void SliceSearch::finish(double step) {
  step_ = step;
  phase_ = Phase::done;
}

}  // namespace chordwalk
