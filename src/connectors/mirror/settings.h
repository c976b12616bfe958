#pragma once

#include "base/options.h"
#include "base/units.h"

namespace meltrun::ingest::mirror {

// The sizes that copies work in. Tests choose smaller ones.
struct CopySizes {
  int connections = 1;  // How many ranges are read at a time. With 0, the caller runs the jobs.
  int64_t range_bytes_min = 2 * kMiB;
  int64_t range_bytes_max = 256 * kMiB;
  int64_t handover_bytes = 8 * kMiB;  // The most changes that are left to the commit that publishes a copy.
};

// The settings that all kinds of mirror have.
struct Settings {
  CopySizes sizes;
  double audit_share = 0;                        // Of the time of one connection to the source. 0 turns the audit off.
  Millis audit_interval = std::chrono::days(1);  // The least time from the end of a table's audit to its next.
  std::function<void(const std::string&)> notify;

  static std::vector<Option> Options();
  static Settings In(const Arguments& arguments, std::function<void(const std::string&)> notify);
};

}  // namespace meltrun::ingest::mirror
