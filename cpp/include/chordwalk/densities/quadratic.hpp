#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "chordwalk/regions/chord.hpp"
#include "chordwalk/rng.hpp"

namespace chordwalk {

/// The log-density gradient . u - u' precision u / 2, where u is the position less `center`.
class Quadratic {
 public:
  /// `precision` is positive semi-definite, row after row. Empty is zero.
  Quadratic(std::span<const double> center, std::span<const double> gradient,
            std::span<const double> precision);

  [[nodiscard]] std::size_t dimension() const { return center_.size(); }
  [[nodiscard]] std::span<const double> center() const { return center_; }
  [[nodiscard]] std::span<const double> gradient() const { return gradient_; }
  [[nodiscard]] double precision(std::size_t row, std::size_t column) const {
    return precision_.empty() ? 0 : precision_[row * dimension() + column];
  }
  /// The gradient at the position zero.
  [[nodiscard]] std::vector<double> gradient_at_origin() const;

 private:
  std::vector<double> center_;
  std::vector<double> gradient_;
  std::vector<double> precision_;
};

/// The normal density. `covariance` is positive definite, row after row.
Quadratic gaussian(std::span<const double> mean, std::span<const double> covariance);
/// The density proportional to exp(c . x).
Quadratic exponential(std::span<const double> c);

/// A Quadratic along a line: it rises by slope * t - curvature * t^2 / 2 in a step of t.
struct Parabola {
  double slope = 0;
  double curvature = 0;

  [[nodiscard]] double rise(double t) const { return t * (slope - t * curvature / 2); }
  /// The steps at which it has fallen by at most `room`, which is not negative.
  [[nodiscard]] Chord above(double room) const;
  /// An exact draw from exp(rise(t)) on the chord, however far out in the tail that lies.
  /// It is not finite if the density does not fall off towards an open end.
  [[nodiscard]] double draw(Chord chord, Rng& rng) const;
};

}  // namespace chordwalk
