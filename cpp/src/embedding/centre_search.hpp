// Finds a polytope's analytic centre, or says why it has none.
#pragma once

#include "embedding/site_product.hpp"

namespace chordwalk::embedding {

/// Moves the origin to the centre, and returns the sites that match the barrier there. Throws if
/// the polytope is empty, flat or unbounded. `density` says whether `gaussian` includes one.
Sites move_to_centre(Reduced& reduced, SiteProduct& gaussian, bool density);

}  // namespace chordwalk::embedding
