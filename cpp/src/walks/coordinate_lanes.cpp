#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/coordinate.hpp"
#include "walks/coordinate_stepper.hpp"

namespace chordwalk {
namespace {

static_assert(kernels::Lanes::kCount == kLanes);

/// The arrays of kernels::AxisRates.
struct LaneLayout final : Coordinate::Layout {
  [[nodiscard]] std::unique_ptr<Stepper> stepper(const Coordinate& walk) const override;

  std::vector<PolytopeWalk::Facet> facets;
  std::vector<std::size_t> starts{0};
  std::vector<std::uint32_t> entries;
  std::vector<double> rates;
  std::vector<double> inverse_rates;
};

class LaneStepper final : public CoordinateStepper {
 public:
  LaneStepper(const Coordinate& walk, const LaneLayout& layout)
      : CoordinateStepper(walk, layout.rates.size()),
        layout_(layout),
        dimension_(walk.state_size()),
        slack_(layout.facets.size(), kLanes),
        lane_shift_(dimension_, kLanes),
        streams_(std::tuple_size_v<Rng::State>, kLanes) {}

 private:
  /// Spare lanes repeat the first chain.
  void begin(std::span<Chain> chains) override {
    const double* activities[kLanes];
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const std::size_t c = lane < chains.size() ? lane : 0;
      activities[lane] = activity(c);
      const Rng::State& state = chains[c].rng.state();
      for (std::size_t word = 0; word < state.size(); ++word) streams_[word][lane] = state[word];
    }
    double* slack = slack_[0];
    for (const PolytopeWalk::Facet facet : layout_.facets) {
      for (const double* lane : activities) *slack++ = facet.slack(lane);
    }
    std::fill_n(lane_shift_[0], dimension_ * kLanes, 0);
  }

  void step(std::span<Chain> /*chains*/, std::span<const std::uint32_t> axes,
            double jitter) override {
    const kernels::AxisRates rates{layout_.starts.data(), layout_.entries.data(),
                                   layout_.rates.data(), layout_.inverse_rates.data()};
    const kernels::Lanes lanes{slack_[0], lane_shift_[0], streams_[0]};
    kernels::step_axes(rates, lanes, axes.data(), axes.size(), jitter);
  }

  void end(std::span<Chain> chains) override {
    for (std::size_t c = 0; c < chains.size(); ++c) {
      const double* const from = lane_shift_[0] + c;
      for (std::size_t j = 0; j < dimension_; ++j) shift[c][j] = from[j * kLanes];
      chains[c].rng = Rng({streams_[0][c], streams_[1][c], streams_[2][c], streams_[3][c]});
    }
  }

  const LaneLayout& layout_;
  std::size_t dimension_;
  detail::Rows<double> slack_;
  detail::Rows<double> lane_shift_;
  detail::Rows<std::uint64_t> streams_;
};

std::unique_ptr<Stepper> LaneLayout::stepper(const Coordinate& walk) const {
  return std::make_unique<LaneStepper>(walk, *this);
}

}  // namespace

std::shared_ptr<const Coordinate::Layout> lane_layout(std::vector<PolytopeWalk::Facet> facets,
                                                      const detail::Rows<double>& rates,
                                                      std::size_t dimension) {
  auto layout = std::make_shared<LaneLayout>();
  for (std::size_t axis = 0; axis < dimension; ++axis) {
    for (const double side : {1., -1.}) {
      for (std::size_t f = 0; f < facets.size(); ++f) {
        const double rate = facets[f].sign * rates[axis][facets[f].row];
        if (side * rate <= 0 || !std::isnormal(rate)) continue;
        layout->entries.push_back(static_cast<std::uint32_t>(f));
        layout->rates.push_back(rate);
        layout->inverse_rates.push_back(1 / rate);
      }
      layout->starts.push_back(layout->entries.size());
    }
  }
  layout->facets = std::move(facets);
  return layout;
}

}  // namespace chordwalk
