#include "cli/optimizing.h"

#include <absl/strings/strip.h>
#include <fmt/ranges.h>

#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

using iceberg::FilePtr;
using optimize::Task;

int64_t BytesOf(const std::vector<FilePtr>& files) {
  return std::ranges::fold_left(files | std::views::transform(&iceberg::DataFile::size_bytes), int64_t{0}, std::plus());
}

// The first few, each after `verb`. Those within the table's folder go without it.
std::string FileLines(const table::Table& table, std::string_view verb, const std::vector<std::string>& files) {
  constexpr int64_t kShownMax = 20;
  std::string lines;
  for (const std::string& file : files | std::views::take(kShownMax))
    lines += fmt::format("    {} {}\n", verb, absl::StripPrefix(file, table.metadata().location + "/"));
  if (std::ssize(files) > kShownMax)
    lines += fmt::format("    and {} more, which --json lists\n", FormatCount(std::ssize(files) - kShownMax));
  return lines;
}

}  // namespace

Account MaintenanceAccountOf(const table::Table& table) {
  return {Account::kOptimizer, table.metadata().Property("self-optimizing.group", optimize::kDefaultGroup),
          table.name().ToString()};
}

optimize::PassReport OptimizeWithProgress(table::Table& table, optimize::Options options) {
  ProgressLine progress;
  options.on_progress = [&](int64_t rows, int64_t total) {
    progress.Update([&] {
      if (rows >= total) return fmt::format("{}: writing {}", table.name().ToString(), Counted(total, "row"));
      return fmt::format("{}: {}% of {}", table.name().ToString(), 100 * rows / std::max<int64_t>(total, 1),
                         Counted(total, "row"));
    });
  };
  options.on_retry = [](const std::string& failure) { PrintNotice("trying again after: " + failure); };
  return Optimize(table, options);
}

std::string DescribePlans(const table::Table& table, const optimize::PassReport& report) {
  const optimize::Work& work = report.work;
  std::vector<std::string> parts;
  if (work.data_files_removed > 0)
    parts.push_back(fmt::format("{} {} ({})", work.data_files_sorted > 0 ? "sort" : "rewrite",
                                Counted(work.data_files_removed, "data file"), FormatBytes(work.bytes_read)));
  if (work.data_files_converted > 0)
    parts.push_back(
        fmt::format("turn the deletes of {} into positions", Counted(work.data_files_converted, "data file")));
  if (work.delete_files_removed > 0) parts.push_back("drop " + Counted(work.delete_files_removed, "delete file"));
  if (work.data_files_indexed > 0) parts.push_back("index " + Counted(work.data_files_indexed, "data file"));
  std::string lines = fmt::format("{}: {}{}\n", table.name().ToString(),
                                  parts.empty() ? "nothing to optimize" : "would ", fmt::join(parts, ", "));
  for (const optimize::PartitionPlan& plan : report.plans) {
    const std::string partition = table.metadata().NameOf(plan.partition);
    lines +=
        fmt::format("  {} pass{}: {}\n", ToString(plan.mode), partition.empty() ? "" : " on " + partition, plan.reason);
    for (const auto& [kind, verb] :
         {std::pair(Task::Kind::kRewrite, "rewrite"), std::pair(Task::Kind::kConvert, "convert")}) {
      std::vector<std::string> files;
      for (const FilePtr& file : plan.Inputs(kind))
        files.push_back(fmt::format("{} ({})", file->path, FormatBytes(file->size_bytes)));
      lines += FileLines(table, verb, files);
    }
  }
  return lines;
}

Json PlansToJson(const table::Table& table, const std::vector<optimize::PartitionPlan>& plans) {
  Json items = Json::array();
  for (const optimize::PartitionPlan& plan : plans) {
    const auto paths = [&](Task::Kind kind) {
      return std::vector(std::from_range, plan.Inputs(kind) | std::views::transform(&iceberg::DataFile::path));
    };
    items.push_back(
        {{"partition", table.metadata().NameOf(plan.partition)},
         {"mode", ToString(plan.mode)},
         {"reason", plan.reason},
         {"tasks", std::ranges::fold_left(plan.tasks | std::views::transform(&Task::parts), size_t{0}, std::plus())},
         {"rewrite_bytes", BytesOf(plan.Inputs(Task::Kind::kRewrite))},
         {"rewrite_files", paths(Task::Kind::kRewrite)},
         {"convert_bytes", BytesOf(plan.Inputs(Task::Kind::kConvert))},
         {"convert_files", paths(Task::Kind::kConvert)}});
  }
  return items;
}

std::string DescribeCleaning(const table::Table& table, const optimize::CleaningReport& report, bool dry_run) {
  const std::string done = report.Describe(dry_run);
  std::string line = fmt::format("{}: {}\n", table.name().ToString(), done.empty() ? "nothing to clean" : done);
  if (!dry_run) return line;
  return line + FileLines(table, "expire", report.data_files_expired) +
         FileLines(table, "delete", report.files_deleted) +
         FileLines(table, "delete the orphan", report.orphans_deleted);
}

Json ToJson(const optimize::CleaningReport& report) {
  return {{"tags_created", report.tags_created.size()},
          {"data_files_expired", report.data_files_expired.size()},
          {"rows_expired", report.rows_expired},
          {"dangling_deletes_dropped", report.dangling_deletes},
          {"manifests_merged", report.manifests_merged},
          {"refs_expired", report.refs_expired.size()},
          {"snapshots_expired", report.snapshots_expired.size()},
          {"files_deleted", report.files_deleted.size()},
          {"orphans_deleted", report.orphans_deleted.size()},
          {"details",
           {{"tags_created", report.tags_created},
            {"data_files_expired", report.data_files_expired},
            {"refs_expired", report.refs_expired},
            {"snapshots_expired", report.snapshots_expired},
            {"files_deleted", report.files_deleted},
            {"orphans_deleted", report.orphans_deleted}}},
          {"notices", report.notices}};
}

}  // namespace meltrun::cli
