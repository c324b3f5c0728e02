#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "chordwalk/chain.hpp"

namespace chordwalk {

/// Room for `count` draws of `variables` values from each of several chains.
struct Draws {
  std::span<double> values;
  std::size_t count;
  std::size_t variables;
  std::size_t chain_stride = count * variables;

  [[nodiscard]] std::span<double> row(std::size_t chain, std::size_t draw) const {
    return values.subspan(chain * chain_stride + draw * variables, variables);
  }
};

/// Called now and then during a long draw. It may throw to abandon the work.
using Poll = std::function<void()>;

enum class Scan { systematic, random };

/// Which chains a stepper is given at once.
enum class Grouping {
  any,    ///< Part or all of one lane group.
  lanes,  ///< The same, but a part costs as much as the whole, so threads do not split it.
  all,    ///< Every chain, on the calling thread.
};

/// The scratch memory with which one thread runs a walk. Advancing allocates nothing.
///
/// Whatever a stepper caches, a draw depends on the Chain alone: two calls of n draws give what
/// one call of 2n gives, with any other chains beside it.
class Stepper {
 public:
  virtual ~Stepper() = default;
  virtual void advance(std::span<Chain> chains, const Draws& out, const Poll& poll) = 0;
};

/// A Markov transition with its tuning frozen. It never changes, so threads can share it.
class Walk {
 public:
  virtual ~Walk() = default;
  /// The length of Chain::position.
  [[nodiscard]] virtual std::size_t state_size() const = 0;
  /// The length of a draw.
  [[nodiscard]] virtual std::size_t variables() const = 0;
  [[nodiscard]] virtual Grouping grouping() const { return Grouping::any; }
  /// The walk must outlive the stepper.
  [[nodiscard]] virtual std::unique_ptr<Stepper> stepper() const = 0;
};

/// Fills `out` from the chains, on up to `threads` threads. Only the calling thread runs `poll`.
/// After an exception the chains stand at no particular draw; advance copies to be able to retry.
void advance(
    const Walk& walk, std::span<Chain> chains, const Draws& out, std::size_t threads = 1,
    const Poll& poll = [] {});

}  // namespace chordwalk
