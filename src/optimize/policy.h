#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/properties.h"

namespace meltrun::optimize {

// A table's `self-optimizing.*` properties, with Apache Amoro's meanings and defaults.
struct Policy {
  bool enabled = true;
  std::string group;
  double quota = 0;  // Up to 1 a share of the group's threads, and above that a number of them.
  int64_t target_bytes = 0;
  int64_t task_bytes_max = 0;
  int64_t fragment_bytes = 0;    // A file of up to this size is a fragment.
  int64_t undersized_bytes = 0;  // One below this is worth merging with another.
  int64_t minor_file_count = 0;
  std::optional<Millis> minor_interval;
  double dead_ratio = 0;  // A file with more than this share of its rows deleted is worth rewriting.
  std::optional<Millis> full_interval;
  bool full_rewrites_all = true;
  Millis plan_interval{};
  int64_t retries = 0;
  std::string filter;
  std::string zorder;  // This one is meltrun's own.

  // Throws, naming the property, for a value that makes no sense.
  static Policy Of(const Properties& properties);
  static std::vector<std::string> PropertyNames();
};

inline constexpr const char* kFilterProperty = "self-optimizing.filter";
inline constexpr const char* kZOrderProperty = "self-optimizing.zorder";
inline constexpr const char* kDefaultGroup = "default";

}  // namespace meltrun::optimize
