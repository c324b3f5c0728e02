#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace chordwalk {

/// The mean of one variable and its Monte Carlo error.
struct Estimate {
  double mean;        ///< Over the batches in use; over all rows until there are two of those.
  double variance;    ///< Of single draws.
  double mcse;        ///< Infinite until two batches are in use.
  double half_width;  ///< Of the confidence interval.
  double ess;
  double correlation;  ///< Between neighbouring batch means. Zero with a fixed batch size.
  double skewness;     ///< Of the batch means. Zero with a fixed batch size.
  /// As `correlation`, for the batches' mean squares about the mean. It nears 1 if chains differ
  /// in spread. The stopping rule, which is about the mean, does not read it.
  double spread_correlation;
  std::size_t batches;
  std::size_t batch_size;
};

/// Why a variable has not passed the stopping rule.
enum class Shortfall {
  none,
  not_finite,
  too_few_draws,
  no_variation,
  too_wide,
  low_ess,
  correlated_batches,
  skewed_batches,
};

/// What must hold before a narrow interval is believed.
struct StoppingRule {
  std::size_t min_draws = 8192;  ///< Over all chains.
  double min_ess = 200;
  double max_correlation = 0.3;
  double batches_per_squared_skewness = 50;
};

/// The count, means and sums of squared deviations of some rows.
struct Moments {
  std::size_t count = 0;
  std::vector<double> means;
  std::vector<double> squares;
};

/// Streaming batch means of one or more independent chains, in memory that does not grow with
/// their length. No result depends on how a chain's rows are cut into calls of add().
///
///     BatchMeans cost(1);
///     while (!cost.done(0.01)) {
///       for (int i = 0; i < 1000; ++i) cost.add(simulate());
///     }
class BatchMeans {
 public:
  struct Options {
    std::size_t chains = 1;
    /// Zero lets batches grow with the run, leaves out each chain's first, and corrects for their
    /// correlation. Any other size gives the textbook estimator and rule, which ignore `rule`.
    std::size_t batch_size = 0;
    double level = 0.95;
    StoppingRule rule{};
  };

  explicit BatchMeans(std::size_t variables) : BatchMeans(variables, Options{}) {}
  BatchMeans(std::size_t variables, const Options& options);

  /// Appends whole rows to a chain. Different threads may add to different chains.
  void add(std::span<const double> rows, std::size_t chain = 0);
  void add(double value, std::size_t chain = 0) { add({&value, 1}, chain); }
  /// Takes copies of the other's chains, as further independent chains.
  void merge(const BatchMeans& other);

  [[nodiscard]] std::size_t variables() const { return variables_; }
  [[nodiscard]] std::size_t chains() const { return chains_.size(); }
  [[nodiscard]] double level() const { return options_.level; }
  /// The rows added, over all chains.
  [[nodiscard]] std::size_t count() const;
  /// Of every row of one chain.
  [[nodiscard]] Moments moments(std::size_t chain) const;
  [[nodiscard]] std::vector<Estimate> estimates() const;

  /// For each variable, why it has not reached its half-width. An infinite half-width exempts a
  /// variable, as one that is known to be constant needs.
  [[nodiscard]] std::vector<Shortfall> shortfalls(std::span<const double> half_widths) const;
  /// Costs as much as adding a few hundred rows a chain, so ask no more often than that.
  [[nodiscard]] bool done(double half_width) const;

  /// The whole state, options included. restore() continues from it bit for bit.
  [[nodiscard]] std::vector<double> save() const;
  static BatchMeans restore(std::span<const double> saved);

 private:
  /// All means are kept relative to `origin`, so that a large offset costs no precision.
  struct Track {
    std::size_t count = 0;
    std::vector<double> origin;  // The chain's first row.
    // The batch being filled: its first row, and sums of differences from that.
    std::vector<double> open_origin, open_sums, open_squares;
    // Full batches, a row each. With a fixed size, one row pools them all...
    std::vector<double> means, squares;
    // ...and this holds the squared deviations of their means.
    std::vector<double> between;
  };

  [[nodiscard]] std::size_t batch_size(std::size_t count) const;
  [[nodiscard]] std::size_t stored_batches(std::size_t count) const;
  [[nodiscard]] std::size_t common_batch_size() const;
  void close_batch(Track& track, std::size_t size) const;
  [[nodiscard]] Moments pool(const Track& track, std::size_t first, std::size_t last) const;
  void estimate_fixed(std::span<const double> origin, std::span<Estimate> out) const;
  void estimate_growing(std::span<const double> origin, std::span<Estimate> out) const;

  std::size_t variables_;
  Options options_;
  std::vector<Track> chains_;
};

}  // namespace chordwalk
