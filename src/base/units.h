#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace meltrun {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

// These parse what users type, like "512MiB" or "10s". For invalid text they throw a usage error.
int64_t ParseInteger(std::string_view text);
int64_t ParseBytes(std::string_view text);
Millis ParseDuration(std::string_view text);

std::string FormatBytes(int64_t bytes);                     // 1.5 MiB
std::string FormatDuration(Millis duration);                // 90s or 5m: rounded down, as users can type it
std::string FormatCount(int64_t count);                     // 1,500
std::string Counted(int64_t count, std::string_view noun);  // 1 file, 1,500 files

}  // namespace meltrun
