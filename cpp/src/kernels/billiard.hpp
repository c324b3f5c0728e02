#pragma once

#include <cstddef>

#include "kernels/dispatch.hpp"

namespace chordwalk::kernels {

/// A flight, seen from the facets. The arrays are padded to whole cache lines with zeros.
struct Flight {
  float* slack;
  float* rate;  ///< The speed towards each facet.
  // The bounce to apply: fly for `time`, then take `kick` times `cosines` off the rates.
  const float* cosines;
  float time;
  float kick;
  // The next bounce. `urgency` is 1 / (time to reach it), or 0 if there is none.
  std::size_t facet;
  float urgency;
};

// Applies each flight's bounce and finds its next one, in one pass over the facets.
CHORDWALK_KERNEL(bounce, void(Flight* const* flights, std::size_t count, std::size_t facets))

}  // namespace chordwalk::kernels
