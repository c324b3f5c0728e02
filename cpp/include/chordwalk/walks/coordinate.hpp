#pragma once

#include <cstddef>
#include <memory>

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
  /// Fill each vector with facets in single precision, instead of with the chains of a lane group.
  /// That is quicker where an axis meets hundreds of facets, and lets threads share a group. The
  /// axes must be about one standard deviation long.
  bool panels = false;
};

/// Hit-and-run along one axis at a time.
class Coordinate final : public PolytopeWalk {
 public:
  explicit Coordinate(std::shared_ptr<const Polytope> polytope, const CoordinateTuning& tuning = {},
                      const Rounding& rounding = {});

  [[nodiscard]] Grouping grouping() const override {
    return tuning_.panels ? Grouping::any : Grouping::lanes;
  }
  [[nodiscard]] std::unique_ptr<Stepper> stepper() const override;
  [[nodiscard]] const CoordinateTuning& tuning() const { return tuning_; }
  [[nodiscard]] bool has_far_facets() const { return has_far_facets_; }

  class Layout;

 private:
  CoordinateTuning tuning_;
  bool has_far_facets_;
  std::shared_ptr<const Layout> layout_;
};

}  // namespace chordwalk
