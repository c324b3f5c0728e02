#pragma once

#include <optional>

#include "chordwalk/densities/quadratic.hpp"
#include "embedding/reduction.hpp"
#include "embedding/site_product.hpp"

namespace chordwalk::embedding {

/// A reduced polytope with its origin at the mean, and its basis along the nearest facets.
struct Rounded {
  Reduced reduced;
  Numbers spread;  ///< The standard deviation of each quantity.
  Dense axes;      ///< A triangular square root of the covariance of the basis.
};

/// Estimates the mean and covariance of the uniform distribution, or of a density of the variables.
/// Throws an Error that names the cause if the polytope is empty, has no interior, or is Unbounded.
Rounded fit_gaussian(const LinearConstraints& constraints, const std::optional<Quadratic>& density);

/// The log-density as a function of the position.
Quadratic restricted(const Quadratic& density, const Reduced& reduced);

}  // namespace chordwalk::embedding
