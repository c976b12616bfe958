#include "cli/optimizing.h"

#include <fmt/format.h>

#include "base/units.h"
#include "cli/terminal.h"

namespace meltrun::cli {

optimize::Report OptimizeWithProgress(table::Table& table, bool dry_run) {
  Progress progress;
  return optimize::OptimizeFully(table, {dry_run, [&](int64_t rows, int64_t total) {
                                           progress.Update([&] {
                                             return fmt::format("{}: {}% of {}", table.name().ToString(),
                                                                100 * rows / std::max<int64_t>(total, 1),
                                                                Counted(total, "row"));
                                           });
                                         }});
}

std::string Describe(const optimize::Report& report) {
  if (report.data_files_removed + report.delete_files_removed == 0) return "nothing to optimize";
  const std::string inputs =
      fmt::format("{} ({}) and {}", Counted(report.data_files_removed, "data file"), FormatBytes(report.bytes_read),
                  Counted(report.delete_files_removed, "delete file"));
  if (report.commits == 0)
    return fmt::format("would rewrite {} in {}", inputs, Counted(report.partitions, "partition"));
  return fmt::format("rewrote {} into {} ({})", inputs, Counted(report.data_files_added, "file"),
                     FormatBytes(report.bytes_written));
}

}  // namespace meltrun::cli
