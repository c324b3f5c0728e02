#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "chordwalk/densities/density.hpp"
#include "chordwalk/regions/region.hpp"
#include "chordwalk/walks/polytope_walk.hpp"

namespace chordwalk {

/// The paths along which a HitAndRun moves.
enum class Path {
  line,    ///< In a direction drawn uniformly on the sphere of the axes.
  axis,    ///< Along one axis at a time: the Gibbs sampler.
  flight,  ///< A billiard flight, which the caller's functions accept or reject at its end.
  box,     ///< No path: independent draws by rejection from a box around the region. Uniform only.
};

/// Normal laws that are each fitted to a part of the target, such as a mode.
struct SiteTuning {
  /// Best in proportion to the mass of each part.
  std::span<const double> weights = {};
  /// A position for each.
  std::span<const double> centers = {};
  /// The lower Cholesky factor of each one's covariance, as a square matrix, row after row.
  std::span<const double> roots = {};
};

struct HitAndRunTuning {
  /// Moves for each stored draw; for axes under systematic scan, sweeps.
  std::size_t thin = 1;
  Path path = Path::line;
  Scan scan = Scan::systematic;
  /// A square matrix, row after row, whose columns are the walk's axes. Empty is the identity.
  std::span<const double> axes = {};
  /// Positions spread over the target, row after row. Each sweep along the axes then ends with a
  /// random line and a leap by the difference of two, which carry chains between pieces and modes.
  std::span<const double> landmarks = {};
  /// The share of moves that search the whole slice. The rest search within a few axis lengths,
  /// which saves calls if the axes are about one standard deviation long.
  double wide_share = 1;
  /// The box holds box_center + axes * u, for u in [-1, 1] along each axis.
  std::span<const double> box_center = {};
  /// With landmarks, each sweep then ends with two jumps between these, by Metropolis's rule.
  SiteTuning sites = {};
};

/// Draws a line through the current point, then a point on it (Smith 1984), for any density on
/// any region. Uniform and quadratic densities are drawn exactly on the chord. A log-density is
/// slice sampled (Neal 2003), so there is no step size to set.
class HitAndRun final : public PolytopeWalk {
 public:
  explicit HitAndRun(const Region& region, Density density = {},
                     const HitAndRunTuning& tuning = {});
  /// Uniform on a polytope.
  explicit HitAndRun(std::shared_ptr<const Polytope> polytope, std::size_t thin = 1,
                     std::span<const double> axes = {})
      : HitAndRun(Region(std::move(polytope)), {}, {.thin = thin, .axes = axes}) {}

  [[nodiscard]] Grouping grouping() const override;
  [[nodiscard]] std::unique_ptr<Stepper> stepper() const override;

  struct Course;

 private:
  std::shared_ptr<const Course> course_;
};

}  // namespace chordwalk
