#include "base/machine.h"
#include "base/units.h"
#include "cli/optimizing.h"
#include "cli/session.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

void RunOptimize(Session& session, const Arguments& arguments) {
  const auto mode = arguments.Choice<std::string>("--mode", {{"auto", "full"}, {"full", "full"}});
  const bool dry_run = arguments.Has("--dry-run");
  table::Table table(session.environment(), TableNameIn(arguments));
  const Stopwatch stopwatch;
  const optimize::Report report = OptimizeWithProgress(table, dry_run);
  if (session.wants_json()) {
    return PrintJson({{"table", table.name().ToString()},
                      {"mode", mode},
                      {"dry_run", dry_run},
                      {"partitions", report.partitions},
                      {"data_files_removed", report.data_files_removed},
                      {"delete_files_removed", report.delete_files_removed},
                      {"data_files_added", report.data_files_added},
                      {"bytes_read", report.bytes_read},
                      {"bytes_written", report.bytes_written},
                      {"rows_written", report.rows_written},
                      {"commits", report.commits},
                      {"seconds", stopwatch.seconds()},
                      {"cpu_seconds", CpuSeconds()},
                      {"peak_memory_bytes", PeakMemoryBytes()}});
  }
  const std::string time = report.commits > 0 ? fmt::format(", {:.2f} s", stopwatch.seconds()) : "";
  Print(fmt::format("{}: {}{}\n", table.name().ToString(), Describe(report), time));
}

}  // namespace

Command OptimizeCommand() {
  return {
      .name = "optimize",
      .summary = "Rewrite a table into few large files without deletes. No row changes.",
      .examples = "  meltrun optimize shop.orders --mode full",
      .options = {TableArgument(),
                  {"--mode", "MODE", "auto (default), which leaves the choice to meltrun, or full"},
                  {"--dry-run", "", "Only tell what would be rewritten"}},
      .run = RunOptimize,
  };
}

}  // namespace meltrun::cli
