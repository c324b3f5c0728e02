#pragma once

#include <cstddef>

#include "kernels/dispatch.hpp"

// Lengths here are whole cache lines: multiples of eight.
namespace chordwalk::kernels {

// to = from + step * rate. `to` may be `from`.
CHORDWALK_KERNEL(add_scaled, void(double* to, const double* from, const double* rate, double step,
                                  std::size_t length))

// Summed in the same order at every vector width.
CHORDWALK_KERNEL(inner_product,
                 double(const double* first, const double* second, std::size_t length))

}  // namespace chordwalk::kernels
