#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dispatch.hpp"

namespace chordwalk::kernels {

// target += factor * source, where `columns` lists the nonzeros of source. Returns how many
// nonzeros the target gains, and adds each gain or loss to `column_entries`.
CHORDWALK_KERNEL(add_multiple, std::int64_t(double* target, double factor, const double* source,
                                            std::size_t width, const std::size_t* columns,
                                            std::size_t count, std::int64_t* column_entries))
// The largest of |row[j]| * scales[j], or 0.
CHORDWALK_KERNEL(scaled_peak, double(const double* row, const double* scales, std::size_t width))
// Returns the number of nonzeros, and raises the count of each one's column.
CHORDWALK_KERNEL(count_entries,
                 std::int64_t(const double* row, std::size_t width, std::int64_t* column_entries))

}  // namespace chordwalk::kernels
