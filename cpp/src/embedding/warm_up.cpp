#include "embedding/warm_up.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "access.hpp"
#include "chordwalk/walks/billiard.hpp"
#include "chordwalk/walks/coordinate.hpp"
#include "chordwalk/walks/hit_and_run.hpp"
#include "chordwalk/walks/mirror.hpp"
#include "embedding/adaptation.hpp"
#include "embedding/rounding.hpp"
#include "warmup/polytope_walks.hpp"

namespace chordwalk::embedding {
namespace {

enum Stage : std::uint64_t { kChoice, kScatter, kRequested };

std::vector<VariableMap> first_quantities(std::size_t count) {
  std::vector<VariableMap> maps(count);
  for (std::size_t j = 0; j < count; ++j) maps[j] = {j, 1, 0};
  return maps;
}

/// The constraints on a polytope's positions.
LinearConstraints constraints_of(const Polytope& polytope) {
  require(is_small(polytope), "The region has ", polytope.dimension(), " dimensions and ",
          polytope.rows(), " rows, and the C++ library tunes a walk on at most ",
          LinearConstraints::kMostDimensions, " and ", LinearConstraints::kMostRows, ".",
          kUsePython, " To run a walk as it is, set SamplerSettings::tune to false.");
  LinearConstraints constraints;
  for (std::size_t j = 0; j < polytope.dimension(); ++j)
    constraints.add_variable('x' + std::to_string(j));
  std::vector<std::vector<LinearTerm>> rows(polytope.rows());
  detail::Access::matrix(polytope).for_each(
      [&](std::size_t i, std::size_t j, double value) { rows[i].push_back({j, value}); });
  for (std::size_t i = 0; i < rows.size(); ++i) {
    constraints.add_range(rows[i], polytope.lower()[i], polytope.upper()[i]);
  }
  return constraints;
}

void require_inside(const LinearConstraints& constraints, std::span<const double> start) {
  require(start.size() == constraints.variables().size(), "start has ", start.size(),
          " coordinates, but the region has ", constraints.variables().size());
  const auto check = [](const char* kind, const auto& limits, double value, double terms) {
    const double excess = std::max(limits.lower - value, value - limits.upper);
    require(std::isfinite(value) && excess <= 1e-9 * terms,
            "start is outside the region: it misses a limit of ", kind, limits.name, " by ",
            excess);
  };
  for (std::size_t j = 0; j < start.size(); ++j) {
    check("variable ", constraints.variables()[j], start[j], 0);
  }
  for (std::size_t i = 0; i < constraints.rows().size(); ++i) {
    double value = 0;
    double terms = 0;
    constraints.matrix().for_each_in(i, [&](std::size_t j, double coefficient) {
      value += coefficient * start[j];
      terms += std::abs(coefficient * start[j]);
    });
    check("constraint ", constraints.rows()[i], value, terms);
  }
}

std::vector<Candidate> uniform_walks(const Rounded& rounded, const Layout& layout,
                                     const std::shared_ptr<const Polytope>& polytope,
                                     bool& independent) {
  Numbers spread(layout.row_quantities.size());
  for (std::size_t i = 0; i < spread.size(); ++i)
    spread[i] = rounded.spread[layout.row_quantities[i]];
  std::vector<std::size_t> basis(polytope->dimension());
  for (std::size_t j = 0; j < basis.size(); ++j) basis[j] = j;
  const warmup::PolytopeWalks walks(layout.matrix, layout.lower, layout.upper, spread, basis,
                                    polytope->variables());
  independent = walks.is_box();
  spread.resize(basis.size());
  std::vector<Candidate> candidates;
  for (const warmup::WalkPlan& plan : walks.automatic(true)) {
    const Numbers axes = plan.axes == warmup::Axes::aligned ? spread : rounded.axes.flat();
    const auto build = [=,
                        far = walks.far_facets()](std::size_t thin) -> std::shared_ptr<const Walk> {
      if (plan.method == warmup::Method::billiard) {
        return std::make_shared<Billiard>(polytope, BilliardTuning{thin, plan.duration},
                                          Rounding{axes, far});
      }
      const CoordinateTuning tuning{thin,         plan.scan,   plan.jitter,
                                    plan.shuffle, plan.panels, plan.visits};
      return std::make_shared<Coordinate>(polytope, tuning, Rounding{axes, far});
    };
    candidates.push_back({plan.costs, build});
  }
  return candidates;
}

std::vector<Candidate> quadratic_walks(const Rounded& rounded, const Layout& layout,
                                       const std::shared_ptr<const Polytope>& polytope,
                                       const Quadratic& density) {
  const std::size_t size = polytope->dimension();
  const warmup::TargetCosts costs(polytope->rows(), size, polytope->variables(), 1, false);
  const Quadratic form = restricted(density, rounded.reduced);
  Dense matrix(polytope->rows(), size);
  for (std::size_t i = 0; i < matrix.rows(); ++i) {
    layout.matrix.for_each_in(i, [&](std::size_t j, double value) { matrix[i][j] = value; });
  }
  const auto mirror = [&](const Dense& axes, double jitter) {
    const std::size_t couplings = (axes.transposed() * (precision_of(form) * axes)).nonzeros();
    const auto build = [=, flat = axes.flat()](std::size_t thin) {
      return std::make_shared<Mirror>(polytope, form, MirrorTuning{thin, jitter, flat});
    };
    return Candidate{costs.mirror((matrix * axes).nonzeros(), couplings, jitter), build};
  };
  return {mirror(rounded.axes, 1), mirror(rounded.axes, warmup::kJitter),
          mirror(diagonal(rounded.axes.row_norms()), warmup::kJitter)};
}

/// Chooses among the walks on a rounded polytope. Draws hold `outputs`, as for Layout::polytope.
Tuned tune(const Rounded& rounded, const std::optional<Quadratic>& density,
           const std::vector<VariableMap>& outputs) {
  const Layout layout = rounded.reduced.lay_out();
  const auto polytope = layout.polytope(outputs);
  const Points centre{Numbers(polytope->dimension())};
  if (polytope->dimension() == 0) return {std::make_shared<HitAndRun>(polytope), 0, centre};
  bool independent = false;
  const std::vector<Candidate> candidates =
      density ? quadratic_walks(rounded, layout, polytope, *density)
              : uniform_walks(rounded, layout, polytope, independent);
  if (independent) return {candidates[0].build(1), candidates[0].costs.at(1), centre};
  Pilot pilot(centre, kChoice);
  const warmup::Choice choice = pilot.choose(candidates, *polytope, warmup::kMostCost);
  return {candidates[choice.candidate].build(choice.thin), choice.cost, pilot.positions()};
}

/// `count` nearly independent draws of the constraints' variables, and the cost of each.
std::pair<Points, double> draws_of(const Rounded& rounded, const std::optional<Quadratic>& density,
                                   std::size_t count) {
  const std::size_t size = rounded.reduced.variables();
  const Tuned tuned = tune(rounded, density, first_quantities(size));
  Pilot pilot(tuned.ends, kScatter);
  pilot.run(*tuned.walk, warmup::kBurnIn);
  const Numbers values = pilot.run(*tuned.walk, count / kLanes);
  Points points(count);
  for (std::size_t i = 0; i < count; ++i)
    points[i].assign(&values[i * size], &values[i * size] + size);
  return {points, tuned.cost};
}

/// The product of a density and another that is raised to a power.
Quadratic times(const std::optional<Quadratic>& first, const Quadratic& second, double power) {
  const std::size_t size = second.dimension();
  Numbers gradient(size);
  Numbers precision(size * size);
  const auto add = [&](const Quadratic& form, double factor) {
    require(form.dimension() == size, "The density has ", form.dimension(),
            " variables, but the region has ", size, ".");
    for (std::size_t i = 0; i < size; ++i) {
      gradient[i] += factor * form.gradient()[i];
      for (std::size_t j = 0; j < size; ++j) {
        precision[i * size + j] += factor * form.precision(i, j);
        gradient[i] -= factor * form.precision(i, j) * (second.center()[j] - form.center()[j]);
      }
    }
  };
  add(second, power);
  if (first) add(*first, 1);
  return {second.center(), gradient, precision};
}

/// A first guess at a target, in the constraints' variables. `envelope` is all that is known of it
/// in closed form. If that has infinite mass, a wide Gaussian about the start stands in.
Guess guess_at(const LinearConstraints& constraints, const std::optional<Quadratic>& envelope,
               const Points& starts, bool scatter) {
  const std::size_t size = constraints.variables().size();
  const auto from = [&](const Rounded& rounded) {
    const Numbers& origin = rounded.reduced.origin;
    return Guess{
        {origin.data(), origin.data() + size}, rounded.reduced.embedding() * rounded.axes, {}};
  };
  try {
    const Rounded rounded = fit_gaussian(constraints, envelope);
    Guess guess = from(rounded);
    if (scatter) guess.scattered = draws_of(rounded, envelope, kScattered).first;
    return guess;
  } catch (const Unbounded& error) {
    require(!starts.empty(), error.what(), " Or pass a start, if the density falls off there.");
  }
  Numbers precisions = starts[0];
  for (double& each : precisions) each = 1 / std::max(1., each * each);
  const Quadratic wide(starts[0], Numbers(size), diagonal(precisions).flat());
  return from(fit_gaussian(constraints, times(envelope, wide, 1)));
}

bool has_closed_form(const Region& region, const Density& density) {
  return region.tests().empty() && region.ellipsoids().empty() && !density.log_density;
}

Adapted adapt_to(const Region& region, const Density& density, const Points& starts) {
  const LinearConstraints constraints = constraints_of(*region.hull());
  for (const Numbers& start : starts) require_inside(constraints, start);
  std::optional<Quadratic> envelope = density.quadratic;
  for (const Ellipsoid& ellipsoid : region.ellipsoids()) {
    // This Gaussian has the covariance of the uniform distribution on the ellipsoid.
    const auto size = static_cast<double>(region.hull()->dimension());
    if (ellipsoid.level < 0)
      envelope = times(envelope, ellipsoid.form, -(size + 2) / (2 * ellipsoid.level));
  }
  const bool scatter = density.log_density || !region.tests().empty() || starts.empty();
  return adapt(region, density, guess_at(constraints, envelope, starts, scatter), starts);
}

}  // namespace

bool is_small(const Polytope& polytope) {
  return polytope.dimension() <= LinearConstraints::kMostDimensions &&
         polytope.rows() <= LinearConstraints::kMostRows;
}

Tuned warm_up(const LinearConstraints& constraints, const Density& density,
              std::span<const double> start) {
  const std::size_t size = constraints.variables().size();
  Points starts;
  if (!start.empty()) require_inside(constraints, starts.emplace_back(start.begin(), start.end()));
  if (!density.log_density) {
    return tune(fit_gaussian(constraints, density.quadratic), density.quadratic,
                first_quantities(size));
  }
  // The chains move in the variables that the equalities leave free, since a density's own scales
  // follow those. The origin is at the start, where the finest steps may be needed.
  const Guess whole = guess_at(constraints, {}, starts, true);
  Numbers scales = whole.axes.row_norms();
  for (double& scale : scales) scale = scale > 0 ? scale : 1;
  const Reduced reduced(constraints, starts.empty() ? whole.centre : starts[0], scales);
  require(reduced.dimension() == whole.axes.columns(),
          "The equalities are too nearly dependent for the C++ library.", kUsePython);
  const Region region(reduced.lay_out().polytope(first_quantities(size)));
  if (reduced.dimension() == 0) return {std::make_shared<HitAndRun>(region, density), 0, {{}}};
  const auto& free = reduced.tableau.basis;
  const auto locate = [&](const Numbers& point) {
    Numbers position(free.size());
    for (std::size_t j = 0; j < free.size(); ++j)
      position[j] = point[free[j]] - reduced.origin[free[j]];
    return position;
  };
  Guess guess{locate(whole.centre), Dense(free.size(), free.size()), {}};
  for (std::size_t j = 0; j < free.size(); ++j)
    std::copy_n(whole.axes[free[j]], free.size(), guess.axes[j]);
  for (const Numbers& point : whole.scattered) guess.scattered.push_back(locate(point));
  for (Numbers& point : starts) point = locate(point);
  return adapt(region, density, guess, starts).tuned;
}

Tuned warm_up(const Region& region, const Density& density, const Points& starts) {
  const Polytope& hull = *region.hull();
  if (hull.dimension() == 0) return {std::make_shared<HitAndRun>(region, density), 0, {{}}};
  if (!has_closed_form(region, density)) return adapt_to(region, density, starts).tuned;
  const LinearConstraints constraints = constraints_of(hull);
  for (const Numbers& start : starts) require_inside(constraints, start);
  std::vector outputs(hull.variable_maps().begin(), hull.variable_maps().end());
  for (VariableMap& output : outputs) output.row += hull.dimension();
  return tune(fit_gaussian(constraints, density.quadratic), density.quadratic, outputs);
}

Tuned warm_up(const WalkRecipe& recipe, std::size_t thin, const Points& starts) {
  const auto& [region, density, build, costs_of] = recipe;
  const Polytope& hull = *region.hull();
  const bool closed_form = has_closed_form(region, density);
  Adapted fastest;
  if (closed_form) {
    const LinearConstraints constraints = constraints_of(hull);
    for (const Numbers& start : starts) require_inside(constraints, start);
    const Rounded rounded = fit_gaussian(constraints, density.quadratic);
    auto [ends, cost] = draws_of(rounded, density.quadratic, kLanes);
    fastest = {{nullptr, cost, std::move(ends)}, rounded.reduced.embedding() * rounded.axes};
  } else {
    fastest = adapt_to(region, density, starts);
  }
  const Numbers axes = fastest.axes.flat();
  const std::size_t forms = region.ellipsoids().size() + (density.quadratic ? 1 : 0);
  const bool callbacks = density.log_density || !region.tests().empty();
  const warmup::TargetCosts costs(hull.rows(), hull.dimension(), hull.variables(), forms,
                                  callbacks);
  const Candidate requested{(costs.*costs_of)(),
                            [&](std::size_t moves) { return recipe.build(axes, moves); }};
  Tuned tuned = fastest.tuned;
  if (thin > 1 && !callbacks) return {build(axes, thin), tuned.cost, tuned.ends};
  const double limit = warmup::requested_cost_limit(tuned.cost);
  const std::size_t needed = Pilot(tuned.ends, kRequested).choose({requested}, hull, limit).thin;
  // Only the sampler's own sweeps jump between modes, so they take over from a walk that is
  // trapped.
  if (callbacks && !mixes(*build(axes, needed), hull, tuned.ends)) return tuned;
  return {build(axes, thin > 1 ? thin : needed), tuned.cost, tuned.ends};
}

}  // namespace chordwalk::embedding
