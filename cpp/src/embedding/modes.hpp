#pragma once

#include <functional>

#include "embedding/pilot.hpp"

// Multi-start search for the modes of a log-density. Chains are drawn to what is broad, so a narrow
// mode is found only by going uphill.
namespace chordwalk::embedding {

/// The log-density at a position, or minus infinity.
using LogDensityAt = std::function<double(const Numbers&)>;

/// Positions near the tops of modes, between any two of which there is a valley. The first is the
/// one that `start` leads to. The columns of `axes` are about a standard deviation of that mode.
Points find_modes(const LogDensityAt& log_density, const Numbers& start, const Points& scattered,
                  const Dense& axes);

}  // namespace chordwalk::embedding
