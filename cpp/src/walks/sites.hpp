#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "chordwalk/rng.hpp"
#include "chordwalk/walks/hit_and_run.hpp"

namespace chordwalk {

/// A mixture of normal laws, each fitted to a part of the target, and the jumps between them.
class Sites {
 public:
  Sites(const SiteTuning& tuning, std::size_t dimension);

  [[nodiscard]] bool empty() const { return weights_.empty(); }
  [[nodiscard]] std::size_t scratch_size() const { return dimension_ + weights_.size(); }

  /// Writes a proposal that is reversible under the mixture, and returns the rise in the mixture's
  /// log-density. The point keeps its standard scores in its new site, unless they are `fresh`.
  /// The rise is infinite if there is no move to make.
  double propose(const double* from, double* to, bool fresh, Rng& rng,
                 std::span<double> scratch) const;

 private:
  /// Writes the standard scores of a position in a site, and returns their sum of squares.
  double standardize(std::size_t site, const double* position, double* scores) const;
  /// Also writes each site's part of the density, relative to the largest.
  double log_density(const double* position, std::span<double> parts, double* scores) const;

  std::size_t dimension_;
  std::vector<double> weights_;
  std::vector<double> centers_;
  std::vector<double> roots_;
  std::vector<double> peaks_;  // The log of each site's part at its center.
};

}  // namespace chordwalk
