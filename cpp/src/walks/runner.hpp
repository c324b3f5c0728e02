#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "walks/course.hpp"
#include "walks/pacer.hpp"
#include "walks/slice.hpp"

namespace chordwalk {

/// Moves one chain of a HitAndRun, and pauses whenever it needs the user's functions at a point.
class Runner {
 public:
  explicit Runner(const HitAndRun::Course& course);

  /// Sets out to fill `draws`, row after row.
  void begin(Chain& chain, std::span<double> draws);
  /// Runs until it has written a point to ask about, or else, with false, until the draws are made.
  bool run(std::span<double> question, Pacer& pacer, const Poll& poll);
  /// The log-density at that point, or minus infinity if it fails a membership test.
  void answer(double log_density);

 private:
  /// What the trial point is, and so what its answer decides.
  enum class Trial { none, start, settled, exact, box, proposal, slice };
  struct Point {
    detail::Rows<double> state;
    std::vector<double> forms;  ///< Their values.
    double log_density = 0;
  };

  void move();
  void move_on_line();
  void draw_exactly();
  void search();
  void follow_search();
  void try_box();
  void leap();
  void jump(bool fresh);
  void fly();
  [[nodiscard]] std::size_t row_ahead() const;
  void reflect(std::size_t form, std::size_t row);
  void settle();

  void aim_at_random(std::size_t wanted);
  void make_lines(std::size_t count);
  void aim(const double* line, const Point& from);
  [[nodiscard]] Chord chord() const;
  void step(const Point& from, double length, Point& to) const;
  void locate(const double* position);
  void draw_level();
  [[nodiscard]] bool inside(const Point& point) const;
  [[nodiscard]] double height(const Point& point) const;
  [[nodiscard]] double finite(double length) const;
  [[nodiscard]] const double* activity(const Point& point) const {
    return point.state[0] + course_.activity_at;
  }

  const HitAndRun::Course& course_;
  Chain* chain_ = nullptr;
  std::span<double> draws_;
  std::size_t moves_ = 0;      // Made in this draw.
  std::size_t unsettled_ = 0;  // Made since the state was computed afresh.

  Point here_;
  Point trial_;
  Point settled_;
  Trial asking_ = Trial::none;

  // Random lines are made several at a time, which is quicker.
  detail::Rows<double> normals_;
  detail::Rows<double> directions_;
  detail::Rows<double> lines_;
  std::size_t next_line_ = 0;
  std::size_t line_count_ = 0;

  const double* line_ = nullptr;
  Chord chord_;
  std::vector<Parabola> parabolas_;
  double width_ = 0;
  double level_ = 0;
  double candidate_log_density_ = 0;
  int tries_ = 0;
  SliceSearch search_;
  std::vector<double> jump_scratch_;
};

}  // namespace chordwalk
