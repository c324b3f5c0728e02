#include "chordwalk/walks/coordinate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "chordwalk/error.hpp"
#include "walks/coordinate_stepper.hpp"

namespace chordwalk {
namespace {

// Slacks are updated step by step, and computed afresh after this many sweeps.
constexpr std::size_t kSweepsToSettle = 64;

/// An axis that the facets leave open at one end, or `dimension` if there is none.
std::size_t open_axis(std::span<const PolytopeWalk::Facet> facets,
                      const detail::Rows<double>& rates, std::size_t dimension) {
  for (std::size_t axis = 0; axis < dimension; ++axis) {
    for (const double side : {1., -1.}) {
      const auto closes = [&](const PolytopeWalk::Facet& facet) {
        const double rate = side * facet.sign * rates[axis][facet.row];
        return rate > 0 && std::isnormal(rate);
      };
      if (std::ranges::none_of(facets, closes)) return axis;
    }
  }
  return dimension;
}

}  // namespace

Coordinate::Coordinate(std::shared_ptr<const Polytope> polytope, const CoordinateTuning& tuning,
                       const Rounding& rounding)
    : PolytopeWalk(std::move(polytope), rounding.axes, tuning.thin),
      tuning_(tuning),
      has_far_facets_(!rounding.far_facets.empty()) {
  require(tuning.jitter > 0 && tuning.jitter <= 1, "jitter must be in (0, 1], not ", tuning.jitter);
  const std::size_t dimension = state_size();
  const detail::Rows<double> rates = axis_rates();
  std::vector<Facet> facets = facets_without(rounding.far_facets);
  if (open_axis(facets, rates, dimension) < dimension) {
    // At best only far facets close that chord, so they cannot be left out.
    facets = facets_without({});
    has_far_facets_ = false;
    const std::size_t open = open_axis(facets, rates, dimension);
    require(open == dimension, "the region is unbounded along axis ", open);
  }
  layout_ = (tuning.panels ? panel_layout : lane_layout)(std::move(facets), rates, dimension);
}

std::unique_ptr<Stepper> Coordinate::stepper() const { return layout_->stepper(*this); }

CoordinateStepper::CoordinateStepper(const Coordinate& walk, std::size_t sweep_cost)
    : PolytopeStepper(walk), walk_(walk), sweep_cost_(sweep_cost), order_(walk.state_size()) {}

void CoordinateStepper::move(std::span<Chain> chains, const Poll& poll) {
  const CoordinateTuning& tuning = walk_.tuning();
  const std::size_t dimension = order_.size();
  const bool random = tuning.scan == Scan::random;
  const std::size_t steps_a_move = random ? 1 : dimension;
  const std::size_t moves_to_settle = kSweepsToSettle * dimension / steps_a_move;
  Rng shared = chains.front().shared;

  for (std::size_t done = 0; done < tuning.thin; done += moves_to_settle) {
    begin(chains);
    choose_order(shared);
    std::size_t left = std::min(moves_to_settle, tuning.thin - done) * steps_a_move;
    while (left > 0) {
      const std::size_t steps = std::min(left, dimension);
      if (random) std::generate_n(order_.begin(), steps, [&] { return shared.below(dimension); });
      step(chains, {order_.data(), steps}, tuning.jitter);
      pacer_.spend(sweep_cost_, poll);
      left -= steps;
    }
    end(chains);
    settle(chains);
  }
  for (Chain& chain : chains) chain.shared = shared;
}

// To undo a move is exact only if the move is reversible. Sweeps are, when each order is as likely
// as its reverse.
void CoordinateStepper::choose_order(Rng& rng) {
  std::iota(order_.begin(), order_.end(), 0);
  if (walk_.tuning().shuffle) {
    for (std::size_t i = 1; i < order_.size(); ++i) std::swap(order_[i], order_[rng.below(i + 1)]);
  } else if (walk_.has_far_facets() && rng.below(2) == 1) {
    std::ranges::reverse(order_);
  }
}

}  // namespace chordwalk
