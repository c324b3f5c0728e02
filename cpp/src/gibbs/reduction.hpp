#pragma once

#include "chordwalk/gibbs/model.hpp"
#include "gibbs/graph.hpp"

namespace chordwalk::gibbs {

/// A variable that can be drawn last from one factor, which tells nothing about the others in it:
/// a node of a Bayesian network with no evidence below it.
struct Leaf {
  Index variable;
  Index factor;
};

/// A model without the states that can never occur. Variables and factors keep their indices, and
/// a variable with one state left is in no factor's scope.
struct Reduced {
  Graph graph;
  std::vector<Indices> states;  ///< For each variable, the model's index of each state left.
  std::vector<Leaf> leaves;     ///< Children before their parents.
  Indices witness;  ///< A possible combination, in the model's indices, if the search found one.
};

/// Throws ImpossibleModel if it can show that nothing is left.
Reduced reduce(const DiscreteModel& model);

[[noreturn]] void throw_conflict(const DiscreteModel& model, Indices factors);

}  // namespace chordwalk::gibbs
