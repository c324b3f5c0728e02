#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "chordwalk/detail/matrix.hpp"
#include "chordwalk/regions/polytope.hpp"
#include "chordwalk/walks/walk.hpp"

namespace chordwalk {

/// How a walk sees a polytope. The default is the polytope's own coordinates, with every facet.
struct Rounding {
  /// A square matrix, row after row, whose columns are the walk's axes. Empty is the identity.
  std::span<const double> axes;
  /// Facets that are seldom reached: 2 * row for a lower limit, 2 * row + 1 for an upper one.
  /// Moves ignore them, and one that ends beyond any is undone. That changes only the speed.
  std::span<const std::size_t> far_facets;
};

/// What the walks that are uniform on a polytope share.
class PolytopeWalk : public Walk {
 public:
  [[nodiscard]] std::size_t state_size() const override { return polytope_->dimension(); }
  [[nodiscard]] std::size_t variables() const override { return polytope_->variables(); }
  [[nodiscard]] const Polytope& polytope() const { return *polytope_; }
  [[nodiscard]] const detail::Matrix<double>& axes() const { return axes_; }
  /// Moves for each stored draw.
  [[nodiscard]] std::size_t thin() const { return thin_; }
  /// Throws an Error unless these are part of a lane group, with positions of the right length.
  void require_fitting(std::span<const Chain> chains) const;

 protected:
  PolytopeWalk(std::shared_ptr<const Polytope> polytope, std::span<const double> axes,
               std::size_t thin);

  /// The finite limits, less those listed as in Rounding::far_facets.
  [[nodiscard]] std::vector<Facet> facets_without(std::span<const std::size_t> far) const;
  /// For each axis, how fast a step along it changes the activity of each row.
  [[nodiscard]] detail::Rows<double> axis_rates() const;

 private:
  std::shared_ptr<const Polytope> polytope_;
  detail::Matrix<double> axes_;
  std::size_t thin_;
};

}  // namespace chordwalk
