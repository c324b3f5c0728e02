#include "gibbs/clusters.hpp"

#include <algorithm>
#include <cmath>

#include "chordwalk/detail/elementary.hpp"

namespace chordwalk::gibbs {
namespace {

Index draw_state(std::span<double> logs, Rng& rng) {
  const double top = std::ranges::max(logs);
  double sum = 0;
  for (double& value : logs) value = sum += value == top ? 1 : detail::exp(value - top);
  return static_cast<Index>(std::ranges::upper_bound(logs, rng.uniform() * sum) - logs.begin());
}

}  // namespace

Clusters::Scratch::Scratch(const Clusters& clusters)
    : sets(clusters.sizes_.size()),
      states(clusters.sizes_.size()),
      shifts(clusters.sizes_.size()),
      logs(clusters.fields_.size()) {}

Clusters::Clusters(const Graph& graph) : sizes_(graph.sizes) {
  for (Index v = 0; v < sizes_.size(); ++v) {
    starts_.push_back(fields_.size());
    if (graph.touching[v].empty()) continue;
    variables_.push_back(v);
    fields_.resize(fields_.size() + sizes_[v]);
  }
  for (const Factor& factor : graph.factors) {
    if (factor.scope.size() == 1) {
      for (std::size_t s = 0; s < factor.logs.size(); ++s) {
        fields_[starts_[factor.scope[0]] + s] += factor.logs[s];
      }
    } else if (!add_bond(factor)) {
      pinned_.insert(pinned_.end(), factor.scope.begin(), factor.scope.end());
    }
  }
}

bool Clusters::add_bond(const Factor& factor) {
  if (factor.scope.size() != 2 || sizes_[factor.scope[0]] != sizes_[factor.scope[1]]) return false;
  const Index first = factor.scope[0];
  const Index second = factor.scope[1];
  const Index size = sizes_[first];
  const std::vector<double>& logs = factor.logs;
  double reward = logs[0] - logs[1];
  if (size == 2 && !factor.has_zero()) {
    reward = (reward + (logs[3] - logs[2])) / 2;
    fields_[starts_[first] + 1] += ((logs[2] + logs[3]) - (logs[0] + logs[1])) / 2;
    fields_[starts_[second] + 1] += ((logs[1] + logs[3]) - (logs[0] + logs[2])) / 2;
  } else {
    for (std::size_t entry = 0; entry < logs.size(); ++entry) {
      if (logs[entry] != logs[entry % (size + 1) == 0 ? 0 : 1]) return false;
    }
    if (size > 2 && reward < 0) return false;
  }
  bonds_.push_back({first, second, reward < 0 ? 1U : 0U, 1 - detail::exp(-std::abs(reward))});
  return true;
}

void Clusters::move(double* states, std::size_t stride, Rng& rng, Scratch& scratch) const {
  auto& [sets, old, shifts, logs] = scratch;
  for (const Index v : variables_) old[v] = static_cast<Index>(states[v * stride]);
  sets.reset();
  for (const Bond& bond : bonds_) {
    const bool holds = rng.uniform() < bond.probability;
    if (holds && (old[bond.first] ^ bond.opposed) == old[bond.second]) {
      sets.merge(bond.first, bond.second);
    }
  }
  const auto shifted = [&, &old = old](Index v, Index shift) {
    return old[v] + shift - (old[v] + shift < sizes_[v] ? 0 : sizes_[v]);
  };
  std::ranges::fill(logs, 0.0);
  for (const Index v : variables_) {
    double* const sums = &logs[starts_[sets.find(v)]];
    for (Index shift = 0; shift < sizes_[v]; ++shift) {
      sums[shift] += fields_[starts_[v] + shifted(v, shift)];
    }
  }
  for (const Index v : pinned_) {
    std::fill_n(&logs[starts_[sets.find(v)]] + 1, sizes_[v] - 1, -kInfinity);
  }
  // A cluster is named by its least member, so its shift is drawn before any other needs it.
  for (const Index v : variables_) {
    const Index root = sets.find(v);
    if (root == v) shifts[v] = draw_state(std::span(logs).subspan(starts_[v], sizes_[v]), rng);
    states[v * stride] = shifted(v, shifts[root]);
  }
}

}  // namespace chordwalk::gibbs
