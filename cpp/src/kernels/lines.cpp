#include "kernels/lines.hpp"

#include "kernels/vector.hpp"

namespace chordwalk::kernels::CHORDWALK_TARGET {

void add_scaled(double* to, const double* from, const double* rate, double step,
                std::size_t length) {
  for (std::size_t i = 0; i < length; i += kWidth<double>) {
    store(to + i, load(from + i) + load(rate + i) * step);
  }
}

double inner_product(const double* first, const double* second, std::size_t length) {
  constexpr std::size_t kLine = 8;
  double sums[kLine];
  for (std::size_t part = 0; part < kLine; part += kWidth<double>) {
    Vector<double> sum{};
    for (std::size_t i = part; i < length; i += kLine) sum += load(first + i) * load(second + i);
    store(sums + part, sum);
  }
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

}  // namespace chordwalk::kernels::CHORDWALK_TARGET
