#pragma once

// The C library picks its log and exp by processor, and their last bits differ. These use plain
// arithmetic alone, so a seed gives the same draws everywhere. Both are good to about 1e-15.
namespace chordwalk::detail {

double log(double x);
double exp(double x);

}  // namespace chordwalk::detail
