#include "walks/sites.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "chordwalk/detail/elementary.hpp"
#include "chordwalk/error.hpp"

namespace chordwalk {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double total(std::span<const double> parts) {
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

std::size_t pick(std::span<const double> parts, Rng& rng) {
  double left = total(parts) * rng.uniform();
  std::size_t index = 0;
  while (index + 1 < parts.size() && left >= parts[index]) left -= parts[index++];
  return index;
}

}  // namespace

Sites::Sites(const SiteTuning& tuning, std::size_t dimension)
    : dimension_(dimension),
      weights_(tuning.weights.begin(), tuning.weights.end()),
      centers_(tuning.centers.begin(), tuning.centers.end()),
      roots_(tuning.roots.begin(), tuning.roots.end()) {
  require(centers_.size() == weights_.size() * dimension &&
              roots_.size() == centers_.size() * dimension,
          "each site needs a weight, a center and a square root");
  for (std::size_t site = 0; site < weights_.size(); ++site) {
    require(weights_[site] > 0, "the weight of site ", site, " must be positive");
    double peak = detail::log(weights_[site]);
    for (std::size_t j = 0; j < dimension; ++j) {
      const double pivot = roots_[(site * dimension + j) * dimension + j];
      require(pivot > 0, "the root of site ", site, " must have a positive diagonal");
      peak -= detail::log(pivot);
    }
    peaks_.push_back(peak);
  }
}

// The site to leave is drawn given the point, and the site to enter by its weight. Under the
// mixture a site and the scores are independent, so to redraw either one is a Gibbs step.
double Sites::propose(const double* from, double* to, bool fresh, Rng& rng,
                      std::span<double> scratch) const {
  double* const scores = scratch.data();
  const auto parts = scratch.subspan(dimension_);
  const double before = log_density(from, parts, scores);
  if (!std::isfinite(before)) return kInfinity;
  const std::size_t entered = pick(weights_, rng);
  if (fresh) {
    std::generate_n(scores, dimension_, [&] { return rng.normal(); });
  } else if (const std::size_t left = pick(parts, rng); left != entered) {
    standardize(left, from, scores);
  } else {
    return kInfinity;
  }
  for (std::size_t i = 0; i < dimension_; ++i) {
    const double* const row = &roots_[(entered * dimension_ + i) * dimension_];
    to[i] = centers_[entered * dimension_ + i] + std::inner_product(row, row + i + 1, scores, 0.0);
  }
  return log_density(to, parts, scores) - before;
}

double Sites::standardize(std::size_t site, const double* position, double* scores) const {
  double squares = 0;
  for (std::size_t i = 0; i < dimension_; ++i) {
    const double* const row = &roots_[(site * dimension_ + i) * dimension_];
    const double away = position[i] - centers_[site * dimension_ + i];
    scores[i] = (away - std::inner_product(row, row + i, scores, 0.0)) / row[i];
    squares += scores[i] * scores[i];
  }
  return squares;
}

double Sites::log_density(const double* position, std::span<double> parts, double* scores) const {
  for (std::size_t site = 0; site < parts.size(); ++site) {
    parts[site] = std::fmax(peaks_[site] - standardize(site, position, scores) / 2, -kInfinity);
  }
  const double largest = std::ranges::max(parts);
  if (!std::isfinite(largest)) return largest;
  for (double& part : parts) part = part > largest - 700 ? detail::exp(part - largest) : 0;
  return largest + detail::log(total(parts));
}

}  // namespace chordwalk
