#include "chordwalk/walks/hit_and_run.hpp"

#include <algorithm>
#include <cmath>

#include "chordwalk/error.hpp"
#include "walks/pacer.hpp"
#include "walks/polytope_stepper.hpp"

namespace chordwalk {
namespace {

// Activities are updated step by step, and computed afresh after this many steps.
constexpr std::size_t kStepsToSettle = 256;

class HitAndRunStepper final : public PolytopeStepper {
 public:
  explicit HitAndRunStepper(const HitAndRun& walk)
      : PolytopeStepper(walk),
        walk_(walk),
        normal_(shift),
        direction_(shift),
        running_(kLanes, walk.polytope().rows()),
        rate_(running_) {}

 private:
  void move(std::span<Chain> chains, const Poll& poll) override {
    const std::size_t rows = walk_.polytope().rows();
    for (std::size_t done = 0; done < walk_.thin(); done += kStepsToSettle) {
      for (std::size_t c = 0; c < chains.size(); ++c) {
        std::fill_n(shift[c], walk_.state_size(), 0);
        std::copy_n(activity(c), rows, running_[c]);
      }
      for (std::size_t i = done; i < std::min(walk_.thin(), done + kStepsToSettle); ++i) {
        step(chains);
        pacer_.spend(rows * walk_.state_size(), poll);
      }
      settle(chains);
    }
  }

  void step(std::span<Chain> chains) {
    const Polytope& polytope = walk_.polytope();
    const std::size_t dimension = polytope.dimension();
    const std::size_t rows = polytope.rows();
    // The line through a vector of normals is uniform; its length does not matter.
    for (std::size_t c = 0; c < chains.size(); ++c) {
      std::generate_n(normal_[c], dimension, [&] { return chains[c].rng.normal(); });
    }
    walk_.axes().multiply(normal_, direction_, chains.size());
    polytope.matrix().multiply(direction_, rate_, chains.size());
    for (std::size_t c = 0; c < chains.size(); ++c) {
      const Chord chord = polytope.chord(running_[c], rate_[c]);
      const double length = chord.upper - chord.lower;
      require(std::isfinite(length), "the region is unbounded");
      const double t = chord.lower + length * chains[c].rng.uniform();
      for (std::size_t j = 0; j < dimension; ++j) shift[c][j] += t * normal_[c][j];
      for (std::size_t row = 0; row < rows; ++row) running_[c][row] += t * rate_[c][row];
    }
  }

  const HitAndRun& walk_;
  detail::Rows<double> normal_;
  detail::Rows<double> direction_;
  detail::Rows<double> running_;
  detail::Rows<double> rate_;
  Pacer pacer_;
};

}  // namespace

std::unique_ptr<Stepper> HitAndRun::stepper() const {
  return std::make_unique<HitAndRunStepper>(*this);
}

}  // namespace chordwalk
