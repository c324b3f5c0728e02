#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "chordwalk/densities/quadratic.hpp"
#include "chordwalk/walks/polytope_walk.hpp"

namespace chordwalk {

struct MirrorTuning {
  /// Sweeps for each stored draw.
  std::size_t thin = 1;
  /// 1 draws uniformly on the slice. Less over-relaxes: the point is mirrored in the slice, with
  /// noise of up to this fraction of its length.
  double jitter = 1;
  /// A square matrix, row after row, whose columns are the walk's axes. Empty is the identity.
  std::span<const double> axes = {};
};

/// A Gaussian or exponential density on a polytope, one axis at a time, in a shuffled order.
///
/// The slice under a random level is an interval whose ends are the roots of a quadratic. So no
/// step is ever rejected, and the chains of a lane group move in one vector.
class Mirror final : public PolytopeWalk {
 public:
  Mirror(std::shared_ptr<const Polytope> polytope, const Quadratic& density,
         const MirrorTuning& tuning = {});

  [[nodiscard]] Grouping grouping() const override { return Grouping::lanes; }
  [[nodiscard]] std::unique_ptr<Stepper> stepper() const override;

  struct Tables;

 private:
  std::shared_ptr<const Tables> tables_;
};

}  // namespace chordwalk
