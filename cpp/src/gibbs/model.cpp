#include "chordwalk/gibbs/model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace chordwalk {

std::size_t DiscreteModel::add_variable(std::string name, std::size_t states) {
  require(states > 0 && states <= kMaxEntries, name, " must have from 1 to ", kMaxEntries,
          " states, not ", states);
  names_.push_back(std::move(name));
  sizes_.push_back(states);
  return sizes_.size() - 1;
}

void DiscreteModel::add_factor(std::vector<std::size_t> variables, std::vector<double> weights,
                               std::string label) {
  const std::size_t count = entries(variables);
  if (label.empty()) {
    label = "the factor on";
    for (const std::size_t variable : variables) label += " " + names_[variable];
  }
  require(weights.size() == count, label, " needs ", count, " weights, not ", weights.size());
  for (const double weight : weights) {
    require(weight >= 0 && std::isfinite(weight), label, " has the weight ", weight,
            "; weights must be finite and not negative");
  }
  factors_.push_back({std::move(variables), std::move(weights), std::move(label)});
}

void DiscreteModel::add_table(std::vector<std::size_t> parents, std::size_t child,
                              std::vector<double> rows) {
  constexpr double kTolerance = 0.005;  // Published tables are rounded.
  parents.push_back(child);
  const std::size_t count = entries(parents);
  const std::string label = "the table of " + names_[child];
  require(rows.size() == count, label, " needs ", count, " weights, not ", rows.size());
  for (std::size_t row = 0; row < count / sizes_[child]; ++row) {
    const auto weights = std::span(rows).subspan(row * sizes_[child], sizes_[child]);
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    require(std::abs(sum - 1) <= kTolerance, "in ", label, ", row ", row, " sums to ", sum,
            "; each row must sum to 1");
    for (double& weight : weights) weight /= sum;
  }
  add_factor(std::move(parents), std::move(rows), label);
}

void DiscreteModel::forbid(const std::vector<Value>& combination) {
  std::vector<std::size_t> variables;
  std::string label = "the forbidden combination";
  std::size_t entry = 0;
  for (const Value value : combination) {
    label += (variables.empty() ? " (" : ", ") + describe(value);
    variables.push_back(value.variable);
    entry = entry * sizes_[value.variable] + value.state;
  }
  std::vector<double> weights(entries(variables), 1.0);
  weights[entry] = 0;
  add_factor(std::move(variables), std::move(weights), label + ")");
}

void DiscreteModel::observe(std::size_t variable, std::size_t state) {
  const std::string label = "the evidence " + describe({variable, state});
  std::vector<double> weights(sizes_[variable]);
  weights[state] = 1;
  add_factor({variable}, std::move(weights), label);
}

void DiscreteModel::require_possible(std::span<const double> states) const {
  require(states.size() == sizes_.size(), "the model has ", sizes_.size(), " variables, not ",
          states.size());
  for (std::size_t v = 0; v < states.size(); ++v) {
    require(states[v] >= 0 && states[v] < static_cast<double>(sizes_[v]) &&
                states[v] == std::floor(states[v]),
            names_[v], " has no state ", states[v]);
  }
  for (const Factor& factor : factors_) {
    std::size_t entry = 0;
    for (const std::size_t v : factor.variables) {
      entry = entry * sizes_[v] + static_cast<std::size_t>(states[v]);
    }
    require(factor.weights[entry] > 0, "The start is impossible: ", factor.label,
            " rules it out. Change it, or leave it out to have one found.");
  }
}

std::size_t DiscreteModel::entries(std::span<const std::size_t> variables) const {
  require(!variables.empty(), "a factor needs at least one variable");
  std::size_t count = 1;
  for (const std::size_t variable : variables) {
    require(variable < sizes_.size(), "there is no variable ", variable);
    require(std::ranges::count(variables, variable) == 1, "a factor names ", names_[variable],
            " twice");
    count *= sizes_[variable];
    require(count <= kMaxEntries, "a factor may have at most ", kMaxEntries, " entries");
  }
  return count;
}

std::string DiscreteModel::describe(Value value) const {
  require(value.variable < sizes_.size(), "there is no variable ", value.variable);
  require(value.state < sizes_[value.variable], names_[value.variable], " has no state ",
          value.state);
  return names_[value.variable] + " = " + std::to_string(value.state);
}

}  // namespace chordwalk
