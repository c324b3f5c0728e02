#include "chordwalk/walks/mirror.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "chordwalk/error.hpp"
#include "kernels/mirror.hpp"
#include "regions/columns.hpp"
#include "walks/pacer.hpp"
#include "walks/polytope_stepper.hpp"

namespace chordwalk {

struct Mirror::Tables {
  double jitter = 1;
  std::vector<kernels::MirrorAxis> axes;
  std::vector<kernels::MirrorRow> rows;
  std::vector<kernels::MirrorBend> bends;
  /// The log-density's slopes along the axes are slopes_at_origin - slope_losses * position.
  std::vector<double> slopes_at_origin;
  detail::Matrix<double> slope_losses;
};

namespace {

class MirrorStepper final : public PolytopeStepper {
 public:
  MirrorStepper(const Mirror& walk, const Mirror::Tables& tables)
      : PolytopeStepper(walk),
        walk_(walk),
        tables_(tables),
        positions_(shift),
        losses_(shift),
        lane_activity_(walk.polytope().rows(), kLanes),
        lane_slopes_(walk.state_size(), kLanes),
        lane_shift_(lane_slopes_),
        streams_(std::tuple_size_v<Rng::State>, kLanes),
        order_(walk.state_size()) {}

 private:
  // Activities and slopes are updated step by step, and computed afresh after this many sweeps.
  static constexpr std::size_t kSweepsToSettle = 256;

  void move(std::span<Chain> chains, const Poll& poll) override {
    const kernels::MirrorAxes axes{tables_.axes.size(), tables_.axes.data(), tables_.rows.data(),
                                   tables_.bends.data()};
    const kernels::Lanes lanes{lane_activity_[0], lane_shift_[0], streams_[0]};
    Rng shared = chains.front().shared;
    for (std::size_t done = 0; done < walk_.thin(); done += kSweepsToSettle) {
      enter_lanes(chains);
      std::iota(order_.begin(), order_.end(), 0);
      for (std::size_t i = 1; i < order_.size(); ++i) {
        std::swap(order_[i], order_[shared.below(i + 1)]);
      }
      for (std::size_t left = std::min(kSweepsToSettle, walk_.thin() - done); left > 0; --left) {
        kernels::sweep_slices(axes, lanes, lane_slopes_[0], order_.data(), tables_.jitter);
        pacer_.spend(tables_.rows.size() + tables_.bends.size() + 16 * axes.count, poll);
      }
      for (std::size_t c = 0; c < chains.size(); ++c) {
        for (std::size_t j = 0; j < axes.count; ++j) shift[c][j] = lane_shift_[j][c];
        chains[c].rng = Rng({streams_[0][c], streams_[1][c], streams_[2][c], streams_[3][c]});
      }
      settle(chains);
    }
    for (Chain& chain : chains) chain.shared = shared;
  }

  /// Spare lanes repeat the first chain.
  void enter_lanes(std::span<const Chain> chains) {
    const std::size_t dimension = walk_.state_size();
    const std::size_t rows = walk_.polytope().rows();
    for (std::size_t c = 0; c < chains.size(); ++c) {
      std::ranges::copy(chains[c].position, positions_[c]);
    }
    tables_.slope_losses.multiply(positions_, losses_, chains.size());
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const std::size_t c = lane < chains.size() ? lane : 0;
      const Rng::State& state = chains[c].rng.state();
      for (std::size_t word = 0; word < state.size(); ++word) streams_[word][lane] = state[word];
      for (std::size_t row = 0; row < rows; ++row) lane_activity_[row][lane] = activity(c)[row];
      for (std::size_t j = 0; j < dimension; ++j) {
        lane_slopes_[j][lane] = tables_.slopes_at_origin[j] - losses_[c][j];
      }
    }
    std::fill_n(lane_shift_[0], dimension * kLanes, 0);
  }

  const Mirror& walk_;
  const Mirror::Tables& tables_;
  detail::Rows<double> positions_;
  detail::Rows<double> losses_;
  detail::Rows<double> lane_activity_;
  detail::Rows<double> lane_slopes_;
  detail::Rows<double> lane_shift_;
  detail::Rows<std::uint64_t> streams_;
  std::vector<std::uint32_t> order_;
  Pacer pacer_;
};

}  // namespace

Mirror::Mirror(std::shared_ptr<const Polytope> polytope, const Quadratic& density,
               const MirrorTuning& tuning)
    : PolytopeWalk(std::move(polytope), tuning.axes, tuning.thin) {
  const std::size_t size = state_size();
  require(density.dimension() == size, "the density has ", density.dimension(),
          " coordinates, but the region has ", size);
  require(tuning.jitter > 0 && tuning.jitter <= 1, "jitter must be in (0, 1], not ", tuning.jitter);
  const Polytope& region = this->polytope();
  const auto directions = columns_of(axes(), size, size);
  const detail::Matrix<double> precision{
      size, size, [&](std::size_t i, std::size_t j) { return density.precision(i, j); }};
  detail::Rows<double> losses(size, size);
  precision.multiply(directions, losses, size);

  Tables tables;
  tables.jitter = tuning.jitter;
  tables.slope_losses = {size, size, [&](std::size_t i, std::size_t j) { return losses[i][j]; }};
  detail::Rows<double> bends(size, size);
  tables.slope_losses.multiply(directions, bends, size);
  const detail::Rows<double> rates = axis_rates();
  const std::vector<double> gradient = density.gradient_at_origin();
  for (std::size_t j = 0; j < size; ++j) {
    const double slope = std::inner_product(gradient.begin(), gradient.end(), directions[j], 0.);
    const double curvature = std::max(0., bends[j][j]);
    kernels::MirrorAxis axis{tables.rows.size(), 0, tables.bends.size(), 0, curvature,
                             1 / curvature};
    bool ends_ahead = curvature > 0 || slope < 0;
    bool ends_behind = curvature > 0 || slope > 0;
    for (std::size_t row = 0; row < region.rows(); ++row) {
      const double rate = rates[j][row];
      double ahead = region.upper()[row];
      double behind = region.lower()[row];
      if (!std::isnormal(rate) || (std::isinf(ahead) && std::isinf(behind))) continue;
      if (rate < 0) std::swap(ahead, behind);
      ends_ahead |= std::isfinite(ahead);
      ends_behind |= std::isfinite(behind);
      tables.rows.push_back({rate, 1 / rate, ahead, behind, row});
      ++axis.rows;
    }
    require(ends_ahead && ends_behind, "the region is unbounded along axis ", j,
            ", and the density does not fall off along it");
    for (std::size_t other = 0; other < size; ++other) {
      if (bends[j][other] == 0) continue;
      tables.bends.push_back({bends[j][other], other});
      ++axis.bends;
    }
    tables.axes.push_back(axis);
    tables.slopes_at_origin.push_back(slope);
  }
  tables_ = std::make_shared<Tables>(std::move(tables));
}

std::unique_ptr<Stepper> Mirror::stepper() const {
  return std::make_unique<MirrorStepper>(*this, *tables_);
}

}  // namespace chordwalk
