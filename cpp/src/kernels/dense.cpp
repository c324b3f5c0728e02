#include "kernels/dense.hpp"

#include "kernels/vector.hpp"

namespace chordwalk::kernels::CHORDWALK_TARGET {

void add_product(const double* left, const double* right, double* out, std::size_t rows,
                 std::size_t inner, std::size_t columns) {
  for (std::size_t row = 0; row < rows; row += kDenseTile) {
    for (std::size_t column = 0; column < columns; column += kWidth<double>) {
      double* const tile = out + row * columns + column;
      Vector<double> sums[kDenseTile];
      for (std::size_t i = 0; i < kDenseTile; ++i) sums[i] = load(tile + i * columns);
      for (std::size_t k = 0; k < inner; ++k) {
        const Vector<double> values = load(right + k * columns + column);
        for (std::size_t i = 0; i < kDenseTile; ++i) {
          sums[i] += left[(row + i) * inner + k] * values;
        }
      }
      for (std::size_t i = 0; i < kDenseTile; ++i) store(tile + i * columns, sums[i]);
    }
  }
}

}  // namespace chordwalk::kernels::CHORDWALK_TARGET
