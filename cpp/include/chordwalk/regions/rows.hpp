#pragma once

#include <cstddef>

namespace chordwalk {

/// A limit of a polytope's row: slack = sign * (limit - activity).
struct Facet {
  std::size_t row;
  double sign;
  double limit;
};

/// One of the user's variables: offset + factor * (the activity of a row).
struct Readout {
  std::size_t row;
  double factor;
  double offset;
};

}  // namespace chordwalk
