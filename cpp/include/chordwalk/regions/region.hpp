#pragma once

#include <memory>
#include <span>
#include <vector>

#include "chordwalk/point_function.hpp"
#include "chordwalk/regions/ellipsoid.hpp"
#include "chordwalk/regions/polytope.hpp"

namespace chordwalk {

/// The points of a polytope that lie in some ellipsoids and pass some membership tests.
///
/// Ellipsoids are in the polytope's positions, and tests are given its variables. The two differ
/// only for a polytope in reduced coordinates.
class Region {
 public:
  Region(Polytope polytope);
  Region(const Ellipsoid& ellipsoid);
  /// Any set within a box. It may be non-convex, or in several pieces.
  Region(PointFunction contains, std::span<const double> lower, std::span<const double> upper);
  explicit Region(std::shared_ptr<const Polytope> hull, std::vector<Ellipsoid> ellipsoids = {},
                  std::vector<PointFunction> tests = {});

  [[nodiscard]] const std::shared_ptr<const Polytope>& hull() const { return hull_; }
  [[nodiscard]] const std::vector<Ellipsoid>& ellipsoids() const { return ellipsoids_; }
  [[nodiscard]] const std::vector<PointFunction>& tests() const { return tests_; }

 private:
  std::shared_ptr<const Polytope> hull_;
  std::vector<Ellipsoid> ellipsoids_;
  std::vector<PointFunction> tests_;
};

/// The intersection. Both regions must be in the same coordinates.
Region operator&(const Region& first, const Region& second);

}  // namespace chordwalk
