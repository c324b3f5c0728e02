#include "chordwalk/walks/coordinate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "chordwalk/error.hpp"
#include "kernels/coordinate.hpp"
#include "walks/pacer.hpp"
#include "walks/polytope_stepper.hpp"

namespace chordwalk {

static_assert(kernels::Lanes::kCount == kLanes);

class CoordinateStepper final : public PolytopeStepper {
 public:
  explicit CoordinateStepper(const Coordinate& walk)
      : PolytopeStepper(walk),
        walk_(walk),
        slack_(walk.facets_.size(), kLanes),
        lane_shift_(walk.state_size(), kLanes),
        streams_(std::tuple_size_v<Rng::State>, kLanes),
        order_(walk.state_size()) {}

 private:
  // Slacks are updated step by step, and computed afresh after this many sweeps.
  static constexpr std::size_t kSweepsToSettle = 256;

  void move(std::span<Chain> chains, const Poll& poll) override {
    const std::size_t dimension = order_.size();
    const bool random = walk_.tuning_.scan == Scan::random;
    const std::size_t steps_a_move = random ? 1 : dimension;
    const std::size_t moves_to_settle = kSweepsToSettle * dimension / steps_a_move;
    const kernels::AxisRates rates{walk_.starts_.data(), walk_.entries_.data(), walk_.rates_.data(),
                                   walk_.inverse_rates_.data()};
    const kernels::Lanes lanes{slack_[0], lane_shift_[0], streams_[0]};
    Rng shared = chains.front().shared;

    for (std::size_t done = 0; done < walk_.thin(); done += moves_to_settle) {
      enter_lanes(chains);
      choose_order(shared);
      std::size_t left = std::min(moves_to_settle, walk_.thin() - done) * steps_a_move;
      while (left > 0) {
        const std::size_t steps = std::min(left, dimension);
        if (random) std::generate_n(order_.begin(), steps, [&] { return shared.below(dimension); });
        kernels::step_axes(rates, lanes, order_.data(), steps, walk_.tuning_.jitter);
        pacer_.spend(walk_.rates_.size(), poll);
        left -= steps;
      }
      leave_lanes(chains);
      settle(chains);
    }
    for (Chain& chain : chains) chain.shared = shared;
  }

  /// To undo a move is exact only if the move is reversible. Sweeps are, when each order is as
  /// likely as its reverse.
  void choose_order(Rng& rng) {
    std::iota(order_.begin(), order_.end(), 0);
    if (walk_.tuning_.shuffle) {
      for (std::size_t i = 1; i < order_.size(); ++i)
        std::swap(order_[i], order_[rng.below(i + 1)]);
    } else if (walk_.has_far_facets_ && rng.below(2) == 1) {
      std::ranges::reverse(order_);
    }
  }

  /// Spare lanes repeat the first chain.
  void enter_lanes(std::span<const Chain> chains) {
    const double* activities[kLanes];
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const std::size_t c = lane < chains.size() ? lane : 0;
      activities[lane] = activity(c);
      const Rng::State& state = chains[c].rng.state();
      for (std::size_t word = 0; word < state.size(); ++word) streams_[word][lane] = state[word];
    }
    double* slack = slack_[0];
    for (const PolytopeWalk::Facet facet : walk_.facets_) {
      for (const double* lane : activities) *slack++ = facet.slack(lane);
    }
    std::fill_n(lane_shift_[0], order_.size() * kLanes, 0);
  }

  void leave_lanes(std::span<Chain> chains) {
    for (std::size_t c = 0; c < chains.size(); ++c) {
      const double* const from = lane_shift_[0] + c;
      for (std::size_t j = 0; j < order_.size(); ++j) shift[c][j] = from[j * kLanes];
      chains[c].rng = Rng({streams_[0][c], streams_[1][c], streams_[2][c], streams_[3][c]});
    }
  }

  const Coordinate& walk_;
  detail::Rows<double> slack_;
  detail::Rows<double> lane_shift_;
  detail::Rows<std::uint64_t> streams_;
  std::vector<std::uint32_t> order_;
  Pacer pacer_;
};

Coordinate::Coordinate(std::shared_ptr<const Polytope> polytope, const CoordinateTuning& tuning,
                       const Rounding& rounding)
    : PolytopeWalk(std::move(polytope), rounding.axes, tuning.thin),
      tuning_(tuning),
      facets_(facets_without(rounding.far_facets)),
      has_far_facets_(!rounding.far_facets.empty()) {
  require(tuning.jitter > 0 && tuning.jitter <= 1, "jitter must be in (0, 1], not ", tuning.jitter);
  const detail::Rows<double> rates = axis_rates();
  if (tabulate(rates) == state_size()) return;
  // Only far facets close some chord, so they cannot be left out.
  facets_ = facets_without({});
  has_far_facets_ = false;
  const std::size_t open = tabulate(rates);
  require(open == state_size(), "the region is unbounded along axis ", open);
}

std::size_t Coordinate::tabulate(const detail::Rows<double>& rates) {
  starts_ = {0};
  entries_.clear();
  rates_.clear();
  inverse_rates_.clear();
  for (std::size_t axis = 0; axis < state_size(); ++axis) {
    for (const double side : {1., -1.}) {
      for (std::size_t f = 0; f < facets_.size(); ++f) {
        const double rate = facets_[f].sign * rates[axis][facets_[f].row];
        if (side * rate <= 0 || !std::isnormal(rate)) continue;
        entries_.push_back(static_cast<std::uint32_t>(f));
        rates_.push_back(rate);
        inverse_rates_.push_back(1 / rate);
      }
      if (entries_.size() == starts_.back()) return axis;
      starts_.push_back(entries_.size());
    }
  }
  return state_size();
}

std::unique_ptr<Stepper> Coordinate::stepper() const {
  return std::make_unique<CoordinateStepper>(*this);
}

}  // namespace chordwalk
