#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "chordwalk/detail/matrix.hpp"
#include "chordwalk/regions/chord.hpp"
#include "chordwalk/regions/rows.hpp"

namespace chordwalk {

/// The positions z with lower <= matrix * z <= upper, a set with an interior.
///
/// matrix * z is the *activity* of the rows. Walks keep it, because both the distances to the
/// facets and the user's variables follow from it. Matrices are dense, row after row.
class Polytope {
 public:
  /// The points with A x <= b. Positions and variables are both x.
  Polytope(std::span<const double> A, std::span<const double> b);
  /// A polytope in reduced coordinates. Limits may be infinite.
  Polytope(std::span<const double> matrix, std::span<const double> lower,
           std::span<const double> upper, std::span<const Readout> readout);

  [[nodiscard]] std::size_t dimension() const { return dimension_; }
  [[nodiscard]] std::size_t rows() const { return lower_.size(); }
  [[nodiscard]] std::size_t variables() const { return readout_.size(); }
  [[nodiscard]] const detail::Matrix<double>& matrix() const { return matrix_; }
  [[nodiscard]] std::span<const double> lower() const { return lower_; }
  [[nodiscard]] std::span<const double> upper() const { return upper_; }
  [[nodiscard]] std::span<const Readout> readout() const { return readout_; }

  // These take arrays with one value for each row.
  [[nodiscard]] bool admits(const double* activity) const;
  /// Throws an Error that names the first row that is broken, and by how much.
  void require_inside(const double* activity) const;
  /// `rate` is matrix * direction.
  [[nodiscard]] Chord chord(const double* activity, const double* rate) const;
  void read(const double* activity, std::span<double> variables) const;

 private:
  std::size_t dimension_ = 0;
  detail::Matrix<double> matrix_;
  std::vector<double> lower_;
  std::vector<double> upper_;
  std::vector<Readout> readout_;
};

}  // namespace chordwalk
