#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "chordwalk/error.hpp"

namespace chordwalk {

template <class F>
concept OfPoint = requires(const F& function, std::span<const double> point) {
  { function(point) } -> std::convertible_to<double>;
};

/// The caller's own function of the variables: a log-density, or a membership test.
class PointFunction {
 public:
  /// Writes one value for each point. The points lie row after row.
  using Batch = std::function<void(std::span<const double> points, std::span<double> values)>;

  /// From a function of one point. With several threads it is called from all of them at once.
  template <OfPoint F>
  PointFunction(F function)
      : batch_([function = std::move(function)](std::span<const double> points,
                                                std::span<double> values) {
          const std::size_t size = points.size() / values.size();
          for (std::size_t i = 0; i < values.size(); ++i) {
            values[i] = static_cast<double>(function(points.subspan(i * size, size)));
          }
        }) {}

  /// From a function that is given a point from every chain at once, on the calling thread.
  explicit PointFunction(Batch batch) : batch_(std::move(batch)), vectorized_(true) {}

  [[nodiscard]] bool vectorized() const { return vectorized_; }
  /// Throws a BadValue, which calls the function `role`, if a value is NaN or plus infinity.
  void evaluate(std::span<const double> points, std::span<double> values, const char* role) const;

 private:
  Batch batch_;
  bool vectorized_ = false;
};

/// The caller's function returned something unusable at `point`.
class BadValue : public Error {
 public:
  BadValue(const std::string& message, std::span<const double> at)
      : Error(message), point(at.begin(), at.end()) {}

  std::vector<double> point;
};

}  // namespace chordwalk
