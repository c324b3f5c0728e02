#pragma once

#include <limits>

namespace chordwalk {

/// The steps t for which position + t * direction is inside a convex region.
struct Chord {
  double lower = -std::numeric_limits<double>::infinity();
  double upper = std::numeric_limits<double>::infinity();
};

}  // namespace chordwalk
