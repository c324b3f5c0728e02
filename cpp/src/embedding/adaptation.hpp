#pragma once

#include "chordwalk/densities/density.hpp"
#include "chordwalk/regions/region.hpp"
#include "embedding/pilot.hpp"

namespace chordwalk::embedding {

/// This many points will very likely include one in any piece with 0.1% of the volume.
inline constexpr std::size_t kScattered = 6144;

/// What is known of a target before its user's functions are called, in its own positions.
struct Guess {
  Numbers centre;  ///< Well inside the polytope.
  Dense axes;      ///< A square root of the covariance.
  /// Positions spread over all the target. There are none if only the density bounds it.
  Points scattered;
};

struct Adapted {
  Tuned tuned;
  Dense axes;
};

/// Fits sweeps of slice sampling to any density on any region, by covariance adaptation from the
/// `starts` and from scattered positions. If there are no starts, it takes the first of those that
/// it can. Throws an Error if the density is improper, or the tuned chains do not mix.
Adapted adapt(const Region& region, const Density& density, const Guess& guess,
              const Points& starts);

/// True if a pilot finds that the walk's chains mix, and agree.
bool mixes(const Walk& walk, const Polytope& polytope, const Points& starts);

}  // namespace chordwalk::embedding
