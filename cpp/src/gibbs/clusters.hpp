#pragma once

#include "chordwalk/rng.hpp"
#include "gibbs/graph.hpp"

namespace chordwalk::gibbs {

/// The move of Swendsen and Wang (1987), for lattices that order, where no small block helps.
///
/// A factor that rewards two variables for matching binds them at random while they match. Each
/// cluster of bound variables then shifts its states as one. Every positive factor on two binary
/// variables is such a reward, times a weight on each. A cluster that any other factor touches
/// stays where it is.
class Clusters {
 public:
  struct Scratch {
    explicit Scratch(const Clusters& clusters);
    DisjointSets sets;
    Indices states, shifts;
    std::vector<double> logs;
  };

  explicit Clusters(const Graph& graph);

  [[nodiscard]] bool empty() const { return bonds_.empty(); }
  /// As Program::cost().
  [[nodiscard]] double cost() const {
    return 4.0 * static_cast<double>(bonds_.size() + variables_.size());
  }
  /// Moves one chain, whose states lie `stride` apart.
  void move(double* states, std::size_t stride, Rng& rng, Scratch& scratch) const;

 private:
  struct Bond {
    Index first, second;
    Index opposed;  // 1 if two binary variables are rewarded for differing
    double probability;
  };
  bool add_bond(const Factor& factor);

  Indices sizes_, variables_, pinned_;
  std::vector<std::size_t> starts_;  // of each variable's states in fields_
  std::vector<double> fields_;
  std::vector<Bond> bonds_;
};

}  // namespace chordwalk::gibbs
