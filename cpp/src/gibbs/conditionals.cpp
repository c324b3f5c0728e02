#include "chordwalk/gibbs/conditionals.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "chordwalk/error.hpp"

namespace chordwalk {
namespace {

class ConditionalStepper : public Stepper {
 public:
  explicit ConditionalStepper(const ConditionalGibbs& walk) : walk_(walk) {}

  void advance(std::span<Chain> chains, const Draws& out, const Poll& poll) override {
    for (std::size_t chain = 0; chain < chains.size(); ++chain) {
      for (std::size_t draw = 0; draw < out.count; ++draw) {
        walk_.step(chains[chain], draw % 256 == 0 ? poll : quiet_);
        std::ranges::copy(chains[chain].position, out.row(chain, draw).begin());
      }
    }
  }

 private:
  const ConditionalGibbs& walk_;
  Poll quiet_;
};

}  // namespace

ConditionalGibbs::ConditionalGibbs(std::size_t variables, std::vector<Conditional> conditionals,
                                   Scan scan, std::size_t thin)
    : variables_(variables), conditionals_(std::move(conditionals)), scan_(scan), thin_(thin) {
  require(variables > 0 && !conditionals_.empty(),
          "Gibbs sampling needs at least one variable and one conditional");
  require(thin > 0, "thin must be at least 1");
  for (std::size_t i = 0; i < conditionals_.size(); ++i) {
    require(static_cast<bool>(conditionals_[i]), "conditional ", i, " is empty");
  }
}

void ConditionalGibbs::step(Chain& chain, const Poll& poll) const {
  require(chain.position.size() == variables_, "chain ", chain.index, " has ",
          chain.position.size(), " coordinates, but the walk has ", variables_);
  for (std::size_t i = 0; i < thin_; ++i) {
    if (poll && i % 256 == 0) poll();
    if (scan_ == Scan::random) {
      conditionals_[chain.rng.below(conditionals_.size())](chain.position, chain.rng);
    } else {
      for (const Conditional& redraw : conditionals_) redraw(chain.position, chain.rng);
    }
  }
  for (std::size_t v = 0; v < variables_; ++v) {
    require(std::isfinite(chain.position[v]), "a conditional set variable ", v, " of chain ",
            chain.index, " to ", chain.position[v]);
  }
}

std::unique_ptr<Stepper> ConditionalGibbs::stepper() const {
  return std::make_unique<ConditionalStepper>(*this);
}

}  // namespace chordwalk
