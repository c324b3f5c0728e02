#include "embedding/site_product.hpp"

#include <cmath>

namespace chordwalk::embedding {
namespace {

// The basis holds the quantities of highest precision to within this factor, which bounds the
// condition number.
constexpr double kMargin = 300;

}  // namespace

SiteProduct::SiteProduct(Reduced& reduced, const std::optional<Quadratic>& density)
    : reduced_(reduced), density_(density) {
  if (density) precision_ = precision_of(*density);
  adopt();
}

void SiteProduct::factorise(const Numbers& weights) {
  Numbers roots = weights;
  for (std::size_t j = 0; j < precision_.rows(); ++j) roots[j] += precision_[j][j];
  for (std::size_t q = 0; q < roots.size(); ++q) {
    // Quantities without limits weigh next to nothing, but pivots among them must heed units.
    roots[q] = roots[q] > 0 ? std::sqrt(roots[q]) : 1e-60 / reduced_.units[q];
  }
  if (reduced_.favour(roots, kMargin)) adopt();
  factorise_in_basis(weights);
}

void SiteProduct::factorise_in_basis(const Numbers& weights) {
  const auto& [body, dependent, basis] = reduced_.tableau;
  Numbers own(dependent.size());
  for (std::size_t i = 0; i < own.size(); ++i) own[i] = weights[dependent[i]];
  Dense weighted = body_;
  weighted.scale_rows(own);
  inverse_ = body_transposed_ * weighted;
  for (std::size_t i = 0; i < basis.size(); ++i) {
    inverse_[i][i] += weights[basis[i]];
    for (std::size_t j = 0; j < curvature_.rows(); ++j) inverse_[i][j] += curvature_[i][j];
  }
  if (const std::size_t flat = invert_cholesky(inverse_); flat < basis.size()) {
    Numbers line(basis.size());
    line[flat] = 1;
    fail_unbounded(reduced_, reduced_.expand(line), density_.has_value());
  }
  axes_ = inverse_.transposed();
}

std::pair<Numbers, double> SiteProduct::mean(Numbers shifts) const {
  const auto& [body, dependent, basis] = reduced_.tableau;
  if (density_) {
    const Numbers slope = slope_at(*density_, precision_, reduced_.origin);
    for (std::size_t j = 0; j < slope.size(); ++j) shifts[j] += slope[j];
  }
  Numbers own(dependent.size());
  for (std::size_t i = 0; i < own.size(); ++i) own[i] = shifts[dependent[i]];
  Numbers gradient = body_transposed_ * own;
  for (std::size_t j = 0; j < basis.size(); ++j) gradient[j] += shifts[basis[j]];
  const Numbers scores = inverse_ * gradient;
  double squares = 0;
  for (const double score : scores) squares += score * score;
  return {reduced_.expand(axes_ * scores), squares};
}

Numbers SiteProduct::spread() const {
  const auto& [body, dependent, basis] = reduced_.tableau;
  Numbers all(reduced_.origin.size());
  const Numbers of_basis = axes_.row_norms();
  const Numbers of_body = (body_ * axes_).row_norms();
  for (std::size_t j = 0; j < basis.size(); ++j) all[basis[j]] = of_basis[j];
  for (std::size_t i = 0; i < dependent.size(); ++i) all[dependent[i]] = of_body[i];
  return all;
}

void SiteProduct::adopt() {
  const SparseMatrix& body = reduced_.tableau.body;
  body_ = Dense(body.rows(), body.columns);
  for (std::size_t i = 0; i < body.rows(); ++i) {
    body.for_each_in(i, [&](std::size_t j, double value) { body_[i][j] = value; });
  }
  body_transposed_ = body_.transposed();
  if (!density_) return;
  const Dense embedding = reduced_.embedding();
  curvature_ = embedding.transposed() * (precision_ * embedding);
}

Dense precision_of(const Quadratic& density) {
  Dense precision(density.dimension(), density.dimension());
  for (std::size_t i = 0; i < precision.rows(); ++i) {
    for (std::size_t j = 0; j < precision.rows(); ++j) precision[i][j] = density.precision(i, j);
  }
  return precision;
}

Numbers slope_at(const Quadratic& density, const Dense& precision, const Numbers& point) {
  Numbers away(density.dimension());
  for (std::size_t j = 0; j < away.size(); ++j) away[j] = density.center()[j] - point[j];
  Numbers slope = precision * away;
  for (std::size_t j = 0; j < away.size(); ++j) slope[j] += density.gradient()[j];
  return slope;
}

void fail_unbounded(const Reduced& reduced, const Numbers& changes, bool density) {
  std::size_t fastest = 0;
  const auto speed = [&](std::size_t j) { return std::abs(changes[j]) / reduced.units[j]; };
  for (std::size_t j = 0; j < reduced.variables(); ++j) {
    if (speed(j) > speed(fastest)) fastest = j;
  }
  throw Unbounded("The region is unbounded in " + reduced.describe(fastest) +
                  (density ? ", and the density does not fall off along it" : "") +
                  ". Add a bound.");
}

}  // namespace chordwalk::embedding
