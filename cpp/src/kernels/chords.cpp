#include "kernels/chords.hpp"

#include "kernels/vector.hpp"

namespace chordwalk::kernels::CHORDWALK_TARGET {
namespace {

constexpr std::size_t kStep = kWidth<double>;

template <class V>
[[gnu::always_inline]] inline void clip(V activity, V rate, V lower, V upper, V& first, V& last) {
  const V inverse = 1 / rate;
  const V to_lower = (lower - activity) * inverse;
  const V to_upper = (upper - activity) * inverse;
  // A rate of zero gives infinities, or NaN on the facet itself; min and max pass over both.
  first = max(inverse > 0 ? to_lower : to_upper, first);
  last = min(inverse > 0 ? to_upper : to_lower, last);
}

}  // namespace

bool within(const double* activity, const double* lower, const double* upper, std::size_t rows) {
  auto inside = Vector<double>{} == 0;
  std::size_t row = 0;
  for (; row + kStep <= rows; row += kStep) {
    inside &=
        (load(lower + row) <= load(activity + row)) & (load(activity + row) <= load(upper + row));
  }
  bool all = true;
  for (std::size_t lane = 0; lane < kStep; ++lane) all &= inside[lane] != 0;
  for (; row < rows; ++row) all &= lower[row] <= activity[row] && activity[row] <= upper[row];
  return all;
}

void clip_chord(const double* activity, const double* rate, const double* lower,
                const double* upper, std::size_t rows, double* first, double* last) {
  Vector<double> firsts = broadcast(*first);
  Vector<double> lasts = broadcast(*last);
  std::size_t row = 0;
  for (; row + kStep <= rows; row += kStep) {
    clip(load(activity + row), load(rate + row), load(lower + row), load(upper + row), firsts,
         lasts);
  }
  for (std::size_t lane = 0; lane < kStep; ++lane) {
    *first = max<double>(firsts[lane], *first);
    *last = min<double>(lasts[lane], *last);
  }
  for (; row < rows; ++row) clip(activity[row], rate[row], lower[row], upper[row], *first, *last);
}

}  // namespace chordwalk::kernels::CHORDWALK_TARGET
