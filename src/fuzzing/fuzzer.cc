// The entry points for libFuzzer. MELTRUN_FUZZ names the target, and the last argument is its corpus folder. If
// MELTRUN_FUZZ is not set, the program lists the targets.
#include "fuzzing/targets.h"

namespace {

meltrun::fuzzing::Target chosen;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const std::string name = meltrun::FirstVariable({"MELTRUN_FUZZ"});
  for (const meltrun::fuzzing::Target& target : meltrun::fuzzing::AllTargets()) {
    if (name.empty()) fmt::print("{}\n", target.name);
    if (name == target.name) chosen = target;
  }
  if (!chosen.read) std::exit(name.empty() ? 0 : 2);
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  for (const auto& [number, seed] : std::views::enumerate(chosen.seeds))
    std::ofstream(corpus / fmt::format("seed-{}", number)) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  meltrun::fuzzing::Accepts([&] { chosen.read({bytes, size}); });
  return 0;
}
