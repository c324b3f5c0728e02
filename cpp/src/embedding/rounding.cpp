// Rounding by expectation propagation (Minka 2001), from the analytic centre. Each site is refitted
// until its quantity's mean and variance match those under the true limits and all the other sites.
#include "embedding/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "chordwalk/detail/elementary.hpp"
#include "embedding/centre_search.hpp"

namespace chordwalk::embedding {
namespace {

// The final basis holds the quantities of highest precision to within this factor.
constexpr double kFinalMargin = 1.1;
constexpr int kMostRefits = 80;

/// The mean and variance of exp(slope u - curvature u^2 / 2) between limits, by Simpson's rule.
/// Closed forms cancel when the curvature is tiny, which is the usual case for a near facet.
std::pair<double, double> truncated_moments(double curvature, double slope, double lower,
                                            double upper) {
  constexpr int kIntervals = 32;
  constexpr double kDrop = 12;  // Integrate where the log-density is within this of its peak.
  // The limits are clipped to a window, which keeps an early update from overshooting.
  const double nearest = std::clamp(0., lower, upper);
  lower = std::max(lower, nearest - 20);
  upper = std::min(upper, nearest + 20);
  const double mode = std::clamp(slope / curvature, lower, upper);
  slope -= curvature * mode;
  const double reach =
      2 * kDrop / (std::abs(slope) + std::sqrt(slope * slope + 2 * kDrop * curvature));
  const double first = std::max(lower - mode, -reach);
  const double last = std::min(upper - mode, reach);
  double mass = 0;
  double sum = 0;
  double squares = 0;
  for (int node = 0; node <= kIntervals; ++node) {
    const double u = first + (last - first) * node / kIntervals;
    const int factor = node % kIntervals == 0 ? 1 : 2 + 2 * (node % 2);
    const double weight = factor * detail::exp(u * (slope - curvature / 2 * u));
    mass += weight;
    sum += weight * u;
    squares += weight * u * u;
  }
  return {mode + sum / mass, squares / mass - sum / mass * (sum / mass)};
}

/// Updates all sites in parallel, with damping, until the moments match. Returns the means.
Numbers propagate(const Reduced& reduced, SiteProduct& gaussian, Sites& sites) {
  double damping = 0.7;
  double previous = LinearConstraints::kInfinity;
  for (int refits = 0;; ++refits) {
    const Numbers spreads = gaussian.spread();
    Numbers means = gaussian.mean(sites.shifts).first;
    Sites fitted = sites;
    double worst = 0;
    double total = 0;  // Many small misfits can add up.
    for (std::size_t q = 0; q < means.size(); ++q) {
      const double spread = spreads[q];
      const auto& limits = reduced.limits(q);
      if (spread == 0 || (std::isinf(limits.lower) && std::isinf(limits.upper))) continue;
      // Remove the site to get its cavity distribution, in standardised units, and truncate that.
      const double curvature = std::max(1 - sites.weights[q] * spread * spread, 1e-12);
      const double slope = (sites.weights[q] * means[q] - sites.shifts[q]) * spread;
      const auto score = [&](double limit) {
        return (limit - reduced.origin[q] - means[q]) / spread;
      };
      const auto [shift, variance] =
          truncated_moments(curvature, slope, score(limits.lower), score(limits.upper));
      const double misfit = std::max(std::abs(shift), std::abs(detail::log(variance)));
      worst = std::max(worst, misfit);
      total += misfit;
      fitted.weights[q] = std::max(1 / variance - curvature, 0.) / (spread * spread);
      fitted.shifts[q] = (shift / variance - slope) / spread + fitted.weights[q] * means[q];
    }
    require(std::isfinite(total), "The region is too ill-conditioned to round.", kUsePython);
    const double error = std::max(worst, total / static_cast<double>(2 * reduced.dimension()));
    if (error < 0.1 || refits == kMostRefits) return means;
    if (error >= previous) damping = std::max(0.7 * damping, 0.2);
    previous = error;
    for (std::size_t q = 0; q < means.size(); ++q) {
      sites.weights[q] += damping * (fitted.weights[q] - sites.weights[q]);
      sites.shifts[q] += damping * (fitted.shifts[q] - sites.shifts[q]);
    }
    gaussian.factorise(sites.weights);
  }
}

}  // namespace

Rounded fit_gaussian(const LinearConstraints& constraints,
                     const std::optional<Quadratic>& density) {
  Reduced rough(constraints);
  const std::size_t variables = rough.variables();
  require(!density || density->dimension() == variables, "The density has ",
          density ? density->dimension() : 0, " variables, but the region has ", variables, ".");
  if (rough.dimension() == 0) return {rough, Numbers(rough.origin.size()), Dense()};
  SiteProduct gaussian(rough, density);
  Sites sites = move_to_centre(rough, gaussian, density.has_value());
  const Numbers means = propagate(rough, gaussian, sites);
  const Numbers spread = gaussian.spread();

  // The origin moves to the mean, or as far towards it as is safely inside.
  double share = 1;
  Numbers nearness(spread.size());
  for (std::size_t q = 0; q < spread.size(); ++q) {
    if (spread[q] == 0) continue;
    const double below = rough.limits(q).lower - rough.origin[q];
    const double above = rough.limits(q).upper - rough.origin[q];
    if (means[q] != 0) share = std::min(share, 0.9 * (means[q] > 0 ? above : below) / means[q]);
    const double gap = std::min(means[q] - below, above - means[q]);
    nearness[q] = 1 / std::clamp(gap, spread[q], 1e3 * spread[q]);
  }
  Numbers point(variables);
  Numbers scales(variables);
  for (std::size_t j = 0; j < variables; ++j) {
    point[j] = rough.origin[j] + share * means[j];
    scales[j] = spread[j] > 0 ? spread[j] : rough.units[j];
  }
  // The equalities are solved again, which sheds the rounding errors of the search. A basis along
  // the nearest facets makes the coordinates nearly independent, and steps sparse.
  Reduced reduced(constraints, point, scales);
  require(reduced.dimension() == rough.dimension(),
          "The equalities are too nearly dependent for the C++ library.", kUsePython);
  reduced.favour(nearness, kFinalMargin);
  for (std::size_t q = variables; q < spread.size(); ++q) reduced.units[q] = spread[q];
  reduced.require_accurate();
  for (std::size_t q = 0; q < spread.size(); ++q) {
    const auto& limits = reduced.limits(q);
    require(
        spread[q] == 0 || (limits.lower < reduced.origin[q] && reduced.origin[q] < limits.upper),
        "The region is thinner than its rounding errors in ", reduced.describe(q), ".", kUsePython);
  }
  SiteProduct rebased(reduced, density);
  rebased.factorise_in_basis(sites.weights);
  return {reduced, rebased.spread(), rebased.axes()};
}

Quadratic restricted(const Quadratic& density, const Reduced& reduced) {
  const Dense precision = precision_of(density);
  const Dense embedding = reduced.embedding();
  const Dense back = embedding.transposed();
  Dense curvature = back * (precision * embedding);
  for (std::size_t i = 0; i < curvature.rows(); ++i) {
    curvature[i][i] = std::max(curvature[i][i], 0.);
    for (std::size_t j = 0; j < i; ++j) curvature[i][j] = curvature[j][i];
  }
  return {Numbers(reduced.dimension()), back * slope_at(density, precision, reduced.origin),
          curvature.flat()};
}

}  // namespace chordwalk::embedding
