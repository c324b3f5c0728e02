#include "gibbs/graph.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace chordwalk::gibbs {

bool Factor::has_zero() const { return std::ranges::find(logs, -kInfinity) != logs.end(); }

void Graph::add(Factor factor) {
  for (const Index v : factor.scope) touching[v].push_back(static_cast<Index>(factors.size()));
  factors.push_back(std::move(factor));
}

double Graph::entries(std::span<const Index> variables) const {
  double count = 1;
  for (const Index v : variables) count *= sizes[v];
  return count;
}

Index Graph::stride(std::span<const Index> scope, Index variable) const {
  Index distance = 0;
  for (const Index v : scope) distance = v == variable ? 1 : distance * sizes[v];
  return distance;
}

Indices Graph::offsets(std::span<const Index> over, std::span<const Index> scope) const {
  Indices places(static_cast<std::size_t>(entries(over)));
  std::size_t filled = 1;
  for (auto v = over.rbegin(); v != over.rend(); filled *= sizes[*v++]) {
    const Index distance = stride(scope, *v);
    for (std::size_t i = filled; i < filled * sizes[*v]; ++i) {
      places[i] = places[i - filled] + distance;
    }
  }
  return places;
}

Indices Graph::constraints() const {
  Indices found = first_indices(factors.size());
  std::erase_if(found, [&](Index f) { return !factors[f].has_zero(); });
  return found;
}

std::vector<Indices> Graph::components(std::span<const Index> chosen) const {
  DisjointSets sets(sizes.size());
  std::vector<bool> used(sizes.size());
  for (const Index f : chosen) {
    for (const Index v : factors[f].scope) {
      sets.merge(v, factors[f].scope.front());
      used[v] = true;
    }
  }
  std::vector<Indices> members(sizes.size());
  for (Index v = 0; v < sizes.size(); ++v) {
    if (used[v]) members[sets.find(v)].push_back(v);
  }
  std::erase_if(members, [](const Indices& set) { return set.empty(); });
  return members;
}

DisjointSets::DisjointSets(std::size_t count) : parents_(first_indices(count)) {}

void DisjointSets::reset() { std::iota(parents_.begin(), parents_.end(), Index{0}); }

Indices first_indices(std::size_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), Index{0});
  return indices;
}

std::string listing(std::span<const std::string> texts, std::span<const Index> chosen) {
  constexpr std::size_t kShown = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(chosen.size(), kShown); ++i) {
    if (i > 0) text += i + 1 == chosen.size() ? " and " : ", ";
    text += texts[chosen[i]];
  }
  if (chosen.size() > kShown) text += " and " + std::to_string(chosen.size() - kShown) + " more";
  return text;
}

}  // namespace chordwalk::gibbs
