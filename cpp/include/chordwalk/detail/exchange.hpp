#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace chordwalk::detail {

/// One step of Gauss-Jordan elimination on a dense tableau, y = body * x: y[row] and x[column]
/// change places. With `drop`, y[row] is then held at zero, which empties the column.
///
/// The spans of counts give the tableau's shape. Each is raised by the nonzeros that it gains.
void exchange(std::span<double> body, std::size_t row, std::size_t column, bool drop,
              std::span<std::int64_t> row_entries, std::span<std::int64_t> column_entries);

}  // namespace chordwalk::detail
