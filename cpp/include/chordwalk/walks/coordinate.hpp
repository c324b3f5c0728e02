#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "chordwalk/walks/polytope_walk.hpp"

namespace chordwalk {

struct CoordinateTuning {
  /// Sweeps for each stored draw, or single steps under random scan.
  std::size_t thin = 1;
  Scan scan = Scan::systematic;
  /// 1 draws uniformly on the chord. Less over-relaxes: the point is mirrored in the chord, with
  /// noise of up to this fraction of its length.
  double jitter = 1;
  /// Sweep in a new order for each draw. Where many axes share one facet, a fixed order passes its
  /// slack only between neighbours, and sums of neighbours then mix slowly.
  bool shuffle = false;
};

/// Hit-and-run along one axis at a time. The chains of a lane group move in one vector.
class Coordinate final : public PolytopeWalk {
 public:
  explicit Coordinate(std::shared_ptr<const Polytope> polytope, const CoordinateTuning& tuning = {},
                      const Rounding& rounding = {});

  [[nodiscard]] Grouping grouping() const override { return Grouping::lanes; }
  [[nodiscard]] std::unique_ptr<Stepper> stepper() const override;

 private:
  friend class CoordinateStepper;

  /// Returns an axis that the facets leave open at one end, or the dimension if there is none.
  std::size_t tabulate(const detail::Rows<double>& rates);

  CoordinateTuning tuning_;
  std::vector<Facet> facets_;
  bool has_far_facets_;
  // The arrays of kernels::AxisRates.
  std::vector<std::size_t> starts_;
  std::vector<std::uint32_t> entries_;
  std::vector<double> rates_;
  std::vector<double> inverse_rates_;
};

}  // namespace chordwalk
