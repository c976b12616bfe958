#pragma once

// These macros make xxHash compile its AVX2 loops in addition to the baseline ones.
#ifdef __x86_64__
#include <immintrin.h>
#define XXH_X86DISPATCH
#define XXH_DISPATCH_AVX2 1
#define XXH_TARGET_AVX2 __attribute__((target("avx2")))
#endif
#define XXH_INLINE_ALL
#include <xxhash.h>
#include <zlib.h>

#include <cstdint>
#include <string_view>

#include "base/bytes.h"

namespace meltrun {

inline uint64_t Hash64(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

inline uint32_t Crc32(std::string_view bytes) { return crc32_z(0, Unsigned(bytes), bytes.size()); }

// Computes Hash64 incrementally, over bytes that arrive in pieces. A copy continues from the same state.
class RunningHash {
 public:
  RunningHash() { XXH3_64bits_reset(&state_); }
  void Add(std::string_view bytes);
  uint64_t value() const { return XXH3_64bits_digest(&state_); }

 private:
  XXH3_state_t state_{};
};

}  // namespace meltrun
