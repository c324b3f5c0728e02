#pragma once

#include <cstdint>
#include <span>

#include "chordwalk/walks/walk.hpp"

namespace chordwalk::detail {

/// w[dependent] = body * w[basis], for some quantities w. The body is dense, row after row.
/// An *exchange* is a step of Gauss-Jordan elimination, in which two quantities change places.
struct Tableau {
  std::span<double> body;
  std::span<std::int64_t> dependent;
  std::span<std::int64_t> basis;
};

/// Exchanges `held` quantities into the basis, the shortest row first, and empties their columns.
/// Rows that are then only rounding errors are emptied too.
void eliminate(const Tableau& tableau, std::span<const bool> held, const Poll& poll);

/// Exchanges until no entry is above `margin` when each quantity is scaled by its weight. Returns
/// whether anything changed.
bool favour(const Tableau& tableau, std::span<const double> weights, double margin,
            const Poll& poll);

}  // namespace chordwalk::detail
