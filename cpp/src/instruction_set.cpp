#include "chordwalk/instruction_set.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "chordwalk/error.hpp"

namespace chordwalk {
namespace {

InstructionSet supported() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return InstructionSet::avx512;
  }
  if (__builtin_cpu_supports("avx2")) return InstructionSet::avx2;
#endif
  return InstructionSet::baseline;
}

InstructionSet allowed() {
  const char* setting = std::getenv("CHORDWALK_INSTRUCTION_SET");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (name == "baseline") return InstructionSet::baseline;
  if (name == "avx2") return InstructionSet::avx2;
  require(name.empty() || name == "avx512", "CHORDWALK_INSTRUCTION_SET is '", name,
          "'; it can be baseline, avx2 or avx512");
  return InstructionSet::avx512;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet chosen = std::min(supported(), allowed());
  return chosen;
}

}  // namespace chordwalk
