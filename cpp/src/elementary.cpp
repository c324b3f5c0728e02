#include "chordwalk/detail/elementary.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace chordwalk::detail {
namespace {

// ln 2 in two parts, the first short enough that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42fp-1;
constexpr double kLn2Low = 0x1.df473de6af279p-26;

}  // namespace

double log(double x) {
  if (!std::isnormal(x) || x < 0) return std::log(x);
  // x = 2^exponent * m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
  const auto bits = std::bit_cast<std::int64_t>(x);
  const std::int64_t exponent = (bits - std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2)) >> 52;
  const auto m = std::bit_cast<double>(bits - (exponent << 52));
  const double s = (m - 1) / (m + 1);
  const double z = s * s;
  const double w = z * z;
  const double even = 1 + w * (1. / 5 + w * (1. / 9 + w * (1. / 13 + w * (1. / 17))));
  const double odd = 1. / 3 + w * (1. / 7 + w * (1. / 11 + w * (1. / 15 + w * (1. / 19))));
  const auto k = static_cast<double>(exponent);
  return k * kLn2High + (2 * s * (even + z * odd) + k * kLn2Low);
}

double exp(double x) {
  if (!(std::abs(x) < 708)) return x < 0 ? 0 : std::exp(x);
  // x = k ln 2 + r with |r| <= ln(2) / 2. Adding 1.5 * 2^52 rounds to a whole number.
  const double k = (x * std::numbers::log2e + 0x1.8p52) - 0x1.8p52;
  const double r = (x - k * kLn2High) - k * kLn2Low;
  const double z = r * r;
  const double even =
      1. / 2 +
      z * (1. / 24 + z * (1. / 720 + z * (1. / 40320 + z * (1. / 3628800 + z * (1. / 479001600)))));
  const double odd =
      1. / 6 + z * (1. / 120 + z * (1. / 5040 + z * (1. / 362880 + z * (1. / 39916800))));
  return (1 + (r + z * (even + r * odd))) *
         std::bit_cast<double>((static_cast<std::int64_t>(k) + 1023) << 52);
}

}  // namespace chordwalk::detail
