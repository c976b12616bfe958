#pragma once

#include <string>

// How users name a snapshot. Both throw a usage error.
namespace meltrun::cli {

int64_t ParseSnapshotId(const std::string& text);
int64_t ParseInstantMs(const std::string& text);

}  // namespace meltrun::cli
