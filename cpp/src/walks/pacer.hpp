#pragma once

#include <cstddef>

#include "chordwalk/walks/walk.hpp"

namespace chordwalk {

/// Polls after about a million operations: often enough to stop promptly, too seldom to cost.
class Pacer {
 public:
  void spend(std::size_t operations, const Poll& poll) {
    spent_ += operations;
    if (spent_ < std::size_t{1} << 20) return;
    spent_ = 0;
    poll();
  }

 private:
  std::size_t spent_ = 0;
};

}  // namespace chordwalk
