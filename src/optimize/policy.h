#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/properties.h"

namespace meltrun::optimize {

// A table's `self-optimizing.*` properties, with Apache Amoro's meanings and defaults.
struct Policy {
  bool enabled = true;
  std::string group;                     // The name of the group of threads that optimizes the table.
  double quota = 0;                      // Up to 1, a fraction of the group's threads; above 1, a number of threads.
  int64_t target_bytes = 0;              // The size of an output file.
  int64_t task_bytes_max = 0;            // The most input for one task, except for a sort.
  int64_t fragment_bytes = 0;            // A file of up to this size is a fragment.
  int64_t undersized_bytes = 0;          // A file below this size is worth merging with another.
  int64_t minor_file_count = 0;          // This many fragments and unconverted delete files trigger a minor pass.
  std::optional<Millis> minor_interval;  // After this long, fewer files trigger one too.
  double dead_ratio = 0;                 // A file with more than this fraction of its rows deleted is worth rewriting.
  std::optional<Millis> full_interval;   // The time between full passes. If unset, they run only on request.
  bool full_rewrites_all = true;         // If false, a full pass skips files of full size without deletes.
  Millis plan_interval{};                // The pause after a background pass.
  int64_t retries = 0;
  std::string filter;  // A row condition. Only files that may match it are rewritten.
  std::string zorder;  // The columns of a Z-order. Amoro has no such property.

  // Throws, naming the property, if a value is invalid.
  static Policy Of(const Properties& properties);
  // The names of all properties that Of reads.
  static std::vector<std::string> PropertyNames();
};

// A quarter of the table's table::kDeletedRowsProperty, if it has one. Files with deletes are rewritten that often, and
// snapshots and refs are kept that long. The other half is left for the work itself.
std::optional<Millis> PurgeInterval(const Properties& properties);

inline constexpr const char* kFilterProperty = "self-optimizing.filter";
inline constexpr const char* kZOrderProperty = "self-optimizing.zorder";
inline constexpr const char* kDefaultGroup = "default";

}  // namespace meltrun::optimize
