#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "chordwalk/embedding/sampler.hpp"

namespace chordwalk {

/// Writes draws as a CSV file that `chordwalk diagnose` and `chordwalk importance` read.
/// Numbers read back exactly, whatever the locale.
class DrawWriter {
 public:
  /// `names` are those of the variables, then those of the outputs. A run that is resumed gives
  /// the rows that it had written at its checkpoint: they stay, and any later ones are dropped.
  DrawWriter(const std::filesystem::path& file, const std::vector<std::string>& names,
             std::size_t kept_rows = 0);

  void write(const Draw& draw, std::span<const double> outputs = {});
  /// Call it before a checkpoint and at the end: the destructor cannot report a full disk.
  void flush();

 private:
  void require_written() const;

  std::filesystem::path file_;
  std::size_t columns_;
  std::ofstream stream_;
  std::vector<char> line_;
};

}  // namespace chordwalk
