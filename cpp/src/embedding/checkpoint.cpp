#include "chordwalk/embedding/checkpoint.hpp"

#include <fstream>
#include <system_error>
#include <utility>

#include "chordwalk/error.hpp"
#include "embedding/record.hpp"

namespace chordwalk {
namespace {

constexpr RecordKind kCheckpoint{"checkpoint", 1, "save_checkpoint"};

}  // namespace

void save_checkpoint(const std::filesystem::path& file, const Sampler& sampler,
                     const BatchMeans& means) {
  RecordWriter record;
  record.text(sampler.save());
  record.numbers(means.save());

  std::filesystem::path scratch = file;
  scratch += ".part";
  std::ofstream stream(scratch, std::ios::binary);
  stream << record.sealed(kCheckpoint);
  stream.close();
  std::error_code error;
  if (stream) std::filesystem::rename(scratch, file, error);
  if (stream && !error) return;
  std::filesystem::remove(scratch, error);
  fail("Cannot write ", file.string(), ". Check that its folder exists and has room.");
}

void load_checkpoint(const std::filesystem::path& file, Sampler& sampler, BatchMeans& means) {
  const std::string bytes = read_file(file);
  RecordReader record(bytes, kCheckpoint, file.string());
  const std::string_view state = record.text();
  BatchMeans restored = BatchMeans::restore(record.numbers());
  record.expect_end();
  require(restored.variables() == means.variables(), file.string(), " holds the means of ",
          restored.variables(), " variables, not of ", means.variables(), ".");
  sampler.restore(state);
  means = std::move(restored);
}

}  // namespace chordwalk
