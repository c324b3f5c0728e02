#pragma once

#include <functional>

#include "embedding/pilot.hpp"

// Multi-start search for the modes of a log-density. Chains are drawn to what is broad, so a narrow
// mode is found only by going uphill.
namespace chordwalk::embedding {

/// The log-density at a position, or minus infinity.
using LogDensityAt = std::function<double(const Numbers&)>;

/// Positions near the tops of modes. First come those that the `starts` lead to, each to its own,
/// and a valley parts any later one from all before it. The columns of `axes` are about a standard
/// deviation of the first mode.
Points find_modes(const LogDensityAt& log_density, const Points& starts, const Points& scattered,
                  const Dense& axes);

}  // namespace chordwalk::embedding
