#include "chordwalk/detail/matrix.hpp"

#include <type_traits>

#include "kernels/product.hpp"

namespace chordwalk::detail {

template <class T>
void Matrix<T>::multiply(const Rows<T>& in, Rows<T>& out, std::size_t count,
                         std::size_t first) const {
  const kernels::Panels<T> panels{starts_.size() - 1, starts_.data(), columns_.data(),
                                  values_.data()};
  const kernels::Batch<const T> from{in[first], in.stride()};
  const kernels::Batch<T> to{out[first], out.stride()};
  if constexpr (std::is_same_v<T, float>) {
    kernels::multiply_float(panels, from, to, count);
  } else {
    kernels::multiply_double(panels, from, to, count);
  }
}

template class Matrix<float>;
template class Matrix<double>;

}  // namespace chordwalk::detail
