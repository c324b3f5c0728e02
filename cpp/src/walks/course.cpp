#include "walks/course.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "regions/columns.hpp"

namespace chordwalk {
namespace {

std::size_t padded(std::size_t length) { return detail::Rows<double>(0, length).stride(); }

}  // namespace

HitAndRun::Course::Course(Region whole, Density law, const HitAndRunTuning& tuning,
                          detail::Matrix<double> walk_axes)
    : region(std::move(whole)),
      density(std::move(law)),
      hull(*region.hull()),
      axes(std::move(walk_axes)),
      path(tuning.path),
      scan(tuning.scan),
      dimension(hull.dimension()),
      activity_at(padded(dimension)),
      length(activity_at + padded(hull.rows())),
      ellipsoids(region.ellipsoids().size()),
      landmarks(tuning.landmarks.begin(), tuning.landmarks.end()),
      wide_share(tuning.wide_share),
      box_center(tuning.box_center.begin(), tuning.box_center.end()),
      sites(tuning.sites, dimension) {
  require(wide_share > 0 && wide_share <= 1, "wide_share must be in (0, 1], not ", wide_share);
  require(path != Path::box ||
              (box_center.size() == dimension && !density.quadratic && !density.log_density),
          "rejection from a box needs its center, and a uniform density");
  require(!density.quadratic || !density.log_density, "give one density, not two");
  const bool sweeps = path == Path::axis && scan == Scan::systematic;
  require(landmarks.empty() || (sweeps && dimension > 0 && landmarks.size() % dimension == 0),
          "landmarks must be whole positions, and are only for systematic sweeps along axes");
  require(sites.empty() || !landmarks.empty(), "sites need landmarks");
  const std::size_t closing_moves = (landmarks.empty() ? 0 : 2) + (sites.empty() ? 0 : 2);
  moves_a_sweep = path == Path::axis ? dimension + closing_moves : 1;
  require(tuning.thin < std::numeric_limits<std::size_t>::max() / (dimension + 4),
          "thin is too large");
  moves_a_draw = dimension == 0 ? 0 : tuning.thin * (sweeps ? moves_a_sweep : 1);

  const std::size_t forms_at = length;
  std::vector<const Quadratic*> quadratics;
  const auto add = [&](const Quadratic& form, double level) {
    require(form.dimension() == dimension, "the density has ", form.dimension(),
            " coordinates, but the region has ", dimension);
    forms.push_back({length,
                     level,
                     {form.center().begin(), form.center().end()},
                     {form.gradient().begin(), form.gradient().end()},
                     form.gradient_at_origin()});
    quadratics.push_back(&form);
    length += activity_at;
  };
  for (const Ellipsoid& ellipsoid : region.ellipsoids()) add(ellipsoid.form, ellipsoid.level);
  if (density.quadratic) add(*density.quadratic, 0);

  const auto rows = columns_of(hull.matrix(), hull.rows(), dimension);
  to_line = {length, dimension, [&](std::size_t i, std::size_t j) {
               if (i < activity_at) return static_cast<double>(i == j);
               if (i < forms_at) return rows[j][i - activity_at];
               const std::size_t row = (i - forms_at) % activity_at;
               const Quadratic& form = *quadratics[(i - forms_at) / activity_at];
               return row < dimension ? -form.precision(row, j) : 0;
             }};
  if (path == Path::line || path == Path::box) return;
  axis_lines = {dimension, length};
  to_line.multiply(columns_of(axes, dimension, dimension), axis_lines, dimension);
}

}  // namespace chordwalk
