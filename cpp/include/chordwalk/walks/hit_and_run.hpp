#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "chordwalk/walks/polytope_walk.hpp"

namespace chordwalk {

/// Draws a direction uniformly on the sphere of the walk's axes, then a point on the chord.
class HitAndRun final : public PolytopeWalk {
 public:
  explicit HitAndRun(std::shared_ptr<const Polytope> polytope, std::size_t thin = 1,
                     std::span<const double> axes = {})
      : PolytopeWalk(std::move(polytope), axes, thin) {}

  [[nodiscard]] std::unique_ptr<Stepper> stepper() const override;
};

}  // namespace chordwalk
