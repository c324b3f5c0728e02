#include "chordwalk/detail/exchange.hpp"

#include <vector>

#include "chordwalk/error.hpp"
#include "kernels/elimination.hpp"

namespace chordwalk::detail {

void exchange(std::span<double> body, std::size_t row, std::size_t column, bool drop,
              std::span<std::int64_t> row_entries, std::span<std::int64_t> column_entries) {
  const std::size_t height = row_entries.size();
  const std::size_t width = column_entries.size();
  require(body.size() == height * width && row < height && column < width &&
              body[row * width + column] != 0,
          "the pivot must be a nonzero entry of the tableau");
  const std::span<double> solved = body.subspan(row * width, width);
  const double pivot = solved[column];
  std::vector<std::size_t> columns;
  for (std::size_t j = 0; j < width; ++j) {
    if (solved[j] == 0) continue;
    solved[j] /= -pivot;
    columns.push_back(j);
  }
  solved[column] = drop ? 0 : 1 / pivot;

  for (std::size_t i = 0; i < height; ++i) {
    double* const target = &body[i * width];
    const double factor = target[column];
    if (i == row || factor == 0) continue;
    target[column] = 0;
    const std::int64_t gained =
        kernels::add_multiple(target, factor, solved.data(), width, columns.data(), columns.size(),
                              column_entries.data());
    row_entries[i] += gained - 1;
    column_entries[column] -= 1;
  }
}

}  // namespace chordwalk::detail
