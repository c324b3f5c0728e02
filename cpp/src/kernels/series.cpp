#include "kernels/series.hpp"

#include "kernels/vector.hpp"

namespace chordwalk::kernels::CHORDWALK_TARGET {
namespace {

constexpr std::size_t kLanes = kWidth<double>;
constexpr std::size_t kParts = kSeriesBlock / kLanes;

double total(const Vector<double> (&parts)[kParts]) {
  double lane[kSeriesBlock];
  __builtin_memcpy(lane, parts, sizeof lane);
  return ((lane[0] + lane[4]) + (lane[2] + lane[6])) + ((lane[1] + lane[5]) + (lane[3] + lane[7]));
}

[[gnu::always_inline]] inline void butterflies(double* __restrict real,
                                               double* __restrict imaginary, std::size_t size,
                                               std::size_t half, const double* cosines,
                                               const double* sines) {
  for (std::size_t start = 0; start < size; start += 2 * half) {
#pragma GCC ivdep
    for (std::size_t k = 0; k < half; ++k) {
      const std::size_t low = start + k;
      const std::size_t high = low + half;
      const double x = real[low] - real[high];
      const double y = imaginary[low] - imaginary[high];
      real[low] += real[high];
      imaginary[low] += imaginary[high];
      real[high] = x * cosines[half + k] - y * sines[half + k];
      imaginary[high] = x * sines[half + k] + y * cosines[half + k];
    }
  }
}

}  // namespace

Extremes find_extremes(const double* values, std::size_t count) {
  Vector<double> low = broadcast(values[0]);
  Vector<double> high = low;
  Vector<double> poison{};  // Zero times anything finite is zero.
  std::size_t i = 0;
  const auto take = [&](Vector<double> value) {
    low = min(low, value);
    high = max(high, value);
    poison += value * 0.0;
  };
  for (; i + kLanes <= count; i += kLanes) take(load(values + i));
  for (; i < count; ++i) take(broadcast(values[i]));
  Extremes found{low[0], high[0], true};
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    if (low[lane] < found.minimum) found.minimum = low[lane];
    if (high[lane] > found.maximum) found.maximum = high[lane];
    if (poison[lane] != 0) found.finite = false;
  }
  return found;
}

std::size_t count_equal(const double* values, std::size_t count, double value) {
  std::size_t equal = 0;
  for (std::size_t i = 0; i < count; ++i) equal += values[i] == value ? 1 : 0;
  return equal;
}

std::size_t count_moves(const double* values, std::size_t count) {
  std::size_t moves = 0;
  for (std::size_t i = 1; i < count; ++i) moves += values[i] != values[i - 1] ? 1 : 0;
  return moves;
}

void indicate(const double* values, std::size_t count, double limit, double* out) {
  for (std::size_t i = 0; i < count; ++i) out[i] = values[i] <= limit ? 1 : 0;
}

double centre(const double* values, std::size_t count, double* out) {
  const double first = values[0];
  Vector<double> sums[kParts]{};
  std::size_t i = 0;
  for (; i + kSeriesBlock <= count; i += kSeriesBlock) {
    for (std::size_t part = 0; part < kParts; ++part) {
      sums[part] += load(values + i + part * kLanes) - first;
    }
  }
  double sum = total(sums);
  for (; i < count; ++i) sum += values[i] - first;
  const double mean = first + sum / static_cast<double>(count);
  for (i = 0; i < count; ++i) out[i] = values[i] - mean;
  return mean;
}

void lagged_products(const double* rows, std::size_t count, std::size_t length, std::size_t stride,
                     std::size_t lag, double* out) {
  // As many lags at once as there are lanes: eight sums in registers at any width.
  for (std::size_t first = 0; first < kSeriesBlock; first += kLanes) {
    Vector<double> sums[kLanes][kParts]{};
    for (const double* row = rows; row != rows + count * stride; row += stride) {
      for (std::size_t i = 0; i + lag < length; i += kSeriesBlock) {
#pragma GCC unroll 4
        for (std::size_t part = 0; part < kParts; ++part) {
          const double* at = row + i + part * kLanes;
          const Vector<double> earlier = load(at);
#pragma GCC unroll 8
          for (std::size_t k = 0; k < kLanes; ++k) {
            sums[k][part] += earlier * load(at + lag + first + k);
          }
        }
      }
    }
#pragma GCC unroll 8
    for (std::size_t k = 0; k < kLanes; ++k) out[first + k] = total(sums[k]);
  }
}

void fourier(double* real, double* imaginary, std::size_t size, const double* cosines,
             const double* sines) {
  for (std::size_t half = size / 2; half > 4; half /= 2) {
    butterflies(real, imaginary, size, half, cosines, sines);
  }
  // Written out, so that the compiler knows these short loops' lengths.
  butterflies(real, imaginary, size, 4, cosines, sines);
  butterflies(real, imaginary, size, 2, cosines, sines);
  butterflies(real, imaginary, size, 1, cosines, sines);
}

}  // namespace chordwalk::kernels::CHORDWALK_TARGET
