#pragma once

#include <string>

// Parses the ways in which users name a snapshot: by id or by time. Both functions throw a usage error for bad text.
namespace meltrun::cli {

int64_t ParseSnapshotId(const std::string& text);
int64_t ParseInstantMs(const std::string& text);

}  // namespace meltrun::cli
