#include "base/hash.h"

namespace meltrun {
namespace {

#ifdef XXH_X86DISPATCH
XXH_TARGET_AVX2 void UpdateWithAvx2(XXH3_state_t& state, std::string_view bytes) {
  XXH3_update(&state, Unsigned(bytes), bytes.size(), XXH3_accumulate_avx2, XXH3_scrambleAcc_avx2);
}
#endif

}  // namespace

// Every byte of every file that is ingested passes through here.
void RunningHash::Add(std::string_view bytes) {
#ifdef XXH_X86DISPATCH
  if (__builtin_cpu_supports("avx2")) return UpdateWithAvx2(state_, bytes);
#endif
  XXH3_64bits_update(&state_, bytes.data(), bytes.size());
}

}  // namespace meltrun
