#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "gibbs/blocks.hpp"

namespace chordwalk::gibbs {
namespace {

/// Which of some variables share a table, as they are summed out one by one.
class Elimination {
 public:
  Elimination(const Graph& graph, std::span<const Index> variables) : links_(variables.size()) {
    for (Index i = 0; i < variables.size(); ++i) {
      sizes_.push_back(graph.sizes[variables[i]]);
      for (const Index f : graph.touching[variables[i]]) {
        for (const Index v : graph.factors[f].scope) {
          const auto place = std::ranges::lower_bound(variables, v);
          if (place == variables.end() || *place != v || v == variables[i]) continue;
          links_[i].insert(static_cast<Index>(place - variables.begin()));
        }
      }
    }
  }

  /// The size of the table that summing out `i` needs, or infinity above `limit`.
  [[nodiscard]] double entries(Index i, double limit) const {
    double count = sizes_[i];
    for (auto j = links_[i].begin(); j != links_[i].end() && count <= limit; ++j) {
      count *= sizes_[*j];
    }
    return count <= limit ? count : kInfinity;
  }

  /// The links that summing out `i` would add, each weighted by its number of combinations.
  [[nodiscard]] double fill(Index i) const {
    double added = 0;
    for (const Index j : links_[i]) {
      for (auto k = links_[i].upper_bound(j); k != links_[i].end(); ++k) {
        if (!links_[j].contains(*k)) added += sizes_[j] * sizes_[*k];
      }
    }
    return added;
  }

  /// Returns the neighbours that `i` had.
  std::set<Index> remove(Index i) {
    std::set<Index> neighbours = std::move(links_[i]);
    for (const Index j : neighbours) {
      links_[j].insert(neighbours.begin(), neighbours.end());
      links_[j].erase(j);
      links_[j].erase(i);
    }
    return neighbours;
  }

 private:
  std::vector<std::set<Index>> links_;
  std::vector<double> sizes_;
};

struct Order {
  Indices places;
  double cost = 0;
};

Order by_least_fill(Elimination state, std::size_t count, double budget) {
  using Score = std::tuple<double, double, Index>;
  const auto score = [&](Index i) {
    const double entries = state.entries(i, budget);
    return Score{entries < kInfinity ? state.fill(i) : kInfinity, entries, i};
  };
  std::vector<Score> scores;
  scores.reserve(count);
  for (Index i = 0; i < count; ++i) scores.push_back(score(i));
  std::set<Score> waiting(scores.begin(), scores.end());
  Order order;
  while (!waiting.empty()) {
    const auto [fill, entries, i] = waiting.extract(waiting.begin()).value();
    order.places.push_back(i);
    order.cost += entries;
    if (order.cost > budget) break;
    for (const Index j : state.remove(i)) {
      waiting.erase(scores[j]);
      waiting.insert(scores[j] = score(j));
    }
  }
  return order;
}

/// Users list a grid row by row and a process step by step, which a greedy choice seldom beats.
Order as_listed(Elimination state, std::size_t count, double budget) {
  Order order;
  for (Index i = 0; i < count; ++i) {
    order.places.push_back(i);
    order.cost += state.entries(i, budget);
    if (order.cost > budget) break;
    state.remove(i);
  }
  return order;
}

}  // namespace

std::optional<Indices> order_within(const Graph& graph, std::span<const Index> variables,
                                    double& budget) {
  const Elimination start(graph, variables);
  Order order = by_least_fill(start, variables.size(), budget);
  Order listed = as_listed(start, variables.size(), std::min(budget, order.cost));
  if (listed.cost < order.cost) order = std::move(listed);
  if (order.cost > budget) return std::nullopt;
  budget -= order.cost;
  for (Index& place : order.places) place = variables[place];
  return std::move(order.places);
}

}  // namespace chordwalk::gibbs
