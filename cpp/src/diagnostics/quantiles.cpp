#include "chordwalk/diagnostics/quantiles.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "chordwalk/detail/elementary.hpp"
#include "chordwalk/error.hpp"

namespace chordwalk {
namespace {

using Polynomial = std::array<double, 8>;  // The highest power comes first.

double ratio(const Polynomial& above, const Polynomial& below, double x) {
  double numerator = 0;
  double denominator = 0;
  for (std::size_t i = 0; i < above.size(); ++i) {
    numerator = numerator * x + above[i];
    denominator = denominator * x + below[i];
  }
  return numerator / denominator;
}

/// Stirling's series. std::lgamma writes to a global, and its last bits depend on the processor.
double log_gamma(double x) {
  double product = 1;
  while (x < 16) product *= x++;
  const double s = 1 / (x * x);
  const double series = 1. / 12 - s * (1. / 360 - s * (1. / 1260 - s * (1. / 1680 - s / 1188)));
  return (x - 0.5) * detail::log(x) - x + 0.9189385332046727 + series / x - detail::log(product);
}

/// The incomplete beta function over x^a (1-x)^b / B(a, b), as a continued fraction (DLMF 8.17.22).
/// It converges quickly for x below the mean.
double beta_fraction(double x, double a, double b) {
  double c = 1;
  double d = 1 / (1 - (a + b) * x / (a + 1));
  double value = d;
  const auto extend = [&](double term) {
    d = 1 / (1 + term * d);
    c = 1 + term / c;
    value *= c * d;
  };
  for (int step = 1; step < 100'000; ++step) {
    const double m = step;
    extend(m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)));
    extend(-(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)));
    if (std::abs(c * d - 1) < 1e-15) break;
  }
  return value / a;
}

/// log(x / (1 - x)) at a quantile x of Beta(a, b). On this scale both ends keep their precision,
/// and the logarithm of either tail is concave, so Newton's method converges from any start.
double beta_log_odds(double probability, double a, double b) {
  require(probability > 0 && probability < 1 && a > 0 && b > 0,
          "a quantile needs a probability between 0 and 1 and positive degrees of freedom");
  if (probability > 0.5) return -beta_log_odds(1 - probability, b, a);
  const double log_beta = log_gamma(a) + log_gamma(b) - log_gamma(a + b);
  const double spread = std::sqrt(1 / a + 1 / b);
  double log_odds = detail::log(a / b) + normal_quantile(probability) * spread;
  for (int iteration = 0; iteration < 100; ++iteration) {
    const double odds = detail::exp(log_odds);
    const double x = odds / (1 + odds);
    const double log_density = a * log_odds - (a + b) * detail::log(1 + odds) - log_beta;
    const double log_tail =
        x < (a + 1) / (a + b + 2)
            ? log_density + detail::log(beta_fraction(x, a, b))
            : detail::log(1 - detail::exp(log_density) * beta_fraction(1 / (1 + odds), b, a));
    const double step = (detail::log(probability) - log_tail) * detail::exp(log_tail - log_density);
    log_odds += step;
    if (std::abs(step) < 1e-7 * spread) break;  // The error left is about its square.
  }
  return log_odds;
}

}  // namespace

// Wichura (1988), algorithm AS 241.
double normal_quantile(double probability) {
  const double q = probability - 0.5;
  if (std::abs(q) <= 0.425) {
    return q * ratio({2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4,
                      4.5921953931549871457e4, 1.3731693765509461125e4, 1.9715909503065514427e3,
                      1.3314166789178437745e2, 3.3871328727963666080},
                     {5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4,
                      2.1213794301586595867e4, 5.3941960214247511077e3, 6.8718700749205790830e2,
                      4.2313330701600911252e1, 1},
                     0.180625 - q * q);
  }
  require(probability > 0 && probability < 1, "a probability must lie between 0 and 1");
  const double r = std::sqrt(-detail::log(std::min(probability, 1 - probability)));
  const double size =
      r <= 5
          ? ratio({7.74545014278341407640e-4, 2.27238449892691845833e-2, 2.41780725177450611770e-1,
                   1.27045825245236838258, 3.64784832476320460504, 5.76949722146069140550,
                   4.63033784615654529590, 1.42343711074968357734},
                  {1.05075007164441684324e-9, 5.47593808499534494600e-4, 1.51986665636164571966e-2,
                   1.48103976427480074590e-1, 6.89767334985100004550e-1, 1.67638483018380384940,
                   2.05319162663775882187, 1},
                  r - 1.6)
          : ratio({2.01033439929228813265e-7, 2.71155556874348757815e-5, 1.24266094738807843860e-3,
                   2.65321895265761230930e-2, 2.96560571828504891230e-1, 1.78482653991729133580,
                   5.46378491116411436990, 6.65790464350110377720},
                  {2.04426310338993978564e-15, 1.42151175831644588870e-7, 1.84631831751005468180e-5,
                   7.86869131145613259100e-4, 1.48753612908506148525e-2, 1.36929880922735805310e-1,
                   5.99832206555887937690e-1, 1},
                  r - 5);
  return std::copysign(size, q);
}

double beta_quantile(double probability, double a, double b) {
  return 1 / (1 + detail::exp(-beta_log_odds(probability, a, b)));
}

double student_critical(double level, double dof) {
  return std::sqrt(fisher_critical(1 - level, 1, dof));
}

double fisher_critical(double tail, double numerator_dof, double denominator_dof) {
  return denominator_dof / numerator_dof *
         detail::exp(-beta_log_odds(tail, denominator_dof / 2, numerator_dof / 2));
}

}  // namespace chordwalk
