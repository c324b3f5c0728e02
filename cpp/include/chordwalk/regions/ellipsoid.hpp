#pragma once

#include <span>
#include <utility>

#include "chordwalk/densities/quadratic.hpp"

namespace chordwalk {

/// The positions at which a concave quadratic is at least `level`.
struct Ellipsoid {
  /// The points with (x - center)' inv(shape) (x - center) <= 1. `shape` is row after row.
  Ellipsoid(std::span<const double> center, std::span<const double> shape)
      : form(gaussian(center, shape)), level(-0.5) {}
  Ellipsoid(Quadratic quadratic, double least) : form(std::move(quadratic)), level(least) {}

  Quadratic form;
  double level;
};

}  // namespace chordwalk
