// A Gaussian that stands in for a polytope. Each quantity's limits are approximated by a factor
// exp(shift a - weight a^2 / 2), called its *site*.
#pragma once

#include <optional>
#include <utility>

#include "chordwalk/densities/quadratic.hpp"
#include "chordwalk/error.hpp"
#include "embedding/reduction.hpp"

namespace chordwalk::embedding {

/// Thrown where the distribution has infinite mass.
class Unbounded : public Error {
 public:
  using Error::Error;
};

struct Sites {
  Numbers weights;
  Numbers shifts;
};

/// The product of the sites and the density, on a polytope whose basis it keeps well conditioned.
class SiteProduct {
 public:
  SiteProduct(Reduced& reduced, const std::optional<Quadratic>& density);

  /// Sets the weights, to which the other methods then refer.
  void factorise(const Numbers& weights);
  void factorise_in_basis(const Numbers& weights);

  /// The mean of each quantity less its origin, and the squared distance of that from the origin in
  /// standard deviations.
  [[nodiscard]] std::pair<Numbers, double> mean(Numbers shifts) const;
  [[nodiscard]] Numbers spread() const;
  [[nodiscard]] const Dense& axes() const { return axes_; }

 private:
  /// Recomputes what depends on the basis.
  void adopt();

  Reduced& reduced_;
  const std::optional<Quadratic>& density_;
  Dense precision_, curvature_;  // Of the density, among the variables and among the basis.
  Dense body_, body_transposed_;
  Dense inverse_, axes_;  // The inverse of the precision's Cholesky factor, and its transpose.
};

Dense precision_of(const Quadratic& density);

/// The gradient of the log-density at a point.
Numbers slope_at(const Quadratic& density, const Dense& precision, const Numbers& point);

/// `changes` is a direction, with an entry for each quantity, along which the mass has no end.
[[noreturn]] void fail_unbounded(const Reduced& reduced, const Numbers& changes, bool density);

}  // namespace chordwalk::embedding
