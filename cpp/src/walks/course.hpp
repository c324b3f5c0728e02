#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "chordwalk/walks/hit_and_run.hpp"
#include "walks/sites.hpp"

namespace chordwalk {

/// What all the chains of a HitAndRun share.
///
/// A chain's *state* holds all that is linear in its position: the position itself, the activity
/// of the polytope's rows, and the gradient of each quadratic *form* (the ellipsoids', then the
/// density's). A *line* holds the rates at which these change, so one vector sum makes a move.
struct HitAndRun::Course {
  struct Form {
    std::size_t at;  ///< Of its gradient in a state.
    double level;    ///< For an ellipsoid, the least value inside.
    std::vector<double> center;
    std::vector<double> gradient_at_center;
    std::vector<double> gradient_at_origin;
  };

  Course(Region whole, Density law, const HitAndRunTuning& tuning,
         detail::Matrix<double> walk_axes);

  /// Whether any of the user's functions has a say.
  [[nodiscard]] bool asks() const { return density.log_density || !region.tests().empty(); }

  Region region;
  Density density;
  const Polytope& hull;
  detail::Matrix<double> axes;
  Path path;
  Scan scan;

  std::size_t dimension;
  std::size_t activity_at;  ///< Also the padded length of a position.
  std::size_t length;       ///< Of a state or a line.
  std::vector<Form> forms;
  std::size_t ellipsoids;
  /// From a direction to its line.
  detail::Matrix<double> to_line;
  /// The line of each axis, for sweeps and flights.
  detail::Rows<double> axis_lines;

  std::vector<double> landmarks;
  double wide_share;
  std::vector<double> box_center;
  Sites sites;
  std::size_t moves_a_sweep;
  std::size_t moves_a_draw;
};

}  // namespace chordwalk
