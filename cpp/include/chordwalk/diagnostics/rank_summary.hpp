#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace chordwalk {

/// Stored draws, indexed by chain, draw and variable.
struct DrawsView {
  std::span<const double> values;
  std::size_t chains;
  std::size_t draws;
  std::size_t variables;
  std::size_t variable_stride = 1;
  std::size_t draw_stride = variables;
  std::size_t chain_stride = draws * variables;
};

/// A quantity to judge: a variable, or with a state of 0 or more, whether it equals that state.
struct Quantity {
  std::size_t variable;
  std::int64_t state = -1;
};

inline constexpr std::size_t kFewestDraws = 4;
inline constexpr std::array<double, 3> kSummaryProbabilities{0.05, 0.5, 0.95};

/// The rank-normalised diagnostics of Vehtari et al. (2021). The figures are NaN for a quantity
/// that is not finite or does not vary, and with fewer than kFewestDraws draws a chain.
struct RankSummary {
  bool finite;
  bool varies;  ///< By more than rounding error.
  double ess_bulk;
  double ess_tail;
  double rhat;        ///< The larger of the R-hats of the ranks and of the folded ranks.
  double ess_within;  ///< Bulk ESS as it would be if the chains agreed; at most the draws' number.

  // The test of agreement. Of the two R-hats, this is the one that stands worse against its limit.
  double tested_rhat;
  double rhat_limit;
  bool folded;            ///< Whether that one compares spreads, and not locations.
  std::size_t odd_chain;  ///< The chain that it finds farthest from the others.

  std::size_t still_chains;  ///< How many chains never move.
  std::size_t fewest_moves;  ///< Among the others.

  std::array<double, 3> quantiles;      ///< At kSummaryProbabilities.
  std::array<double, 3> quantile_mcse;  ///< NaN unless asked for.
};

struct SummaryOptions {
  /// The chance that one quantity of well-mixed chains exceeds its rhat_limit.
  double false_alarm = 0.01;
  /// No rhat_limit is above this, however few the draws.
  double largest_rhat = 1.05;
  bool quantile_errors = false;
  std::size_t threads = 1;
};

std::vector<RankSummary> summarize(const DrawsView& draws, std::span<const Quantity> quantities,
                                   const SummaryOptions& options = {});

}  // namespace chordwalk
