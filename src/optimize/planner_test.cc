#include "optimize/planner.h"

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include "base/units.h"
#include "testing/support.h"

namespace meltrun::optimize {
namespace {

// Files are written "SIZE" or "SIZE-DEAD": megabytes, and a percentage of rows deleted by position. An "e" after one
// means that the one equality-delete file applies to it. The plan is its mode and its tasks: "minor [1 2] convert
// [90e]".
std::string PlanOf(const std::string& files, const PlanOptions& planning, const Properties& properties = {}) {
  using namespace iceberg;
  TableMetadata table = test::TableOf("id long");
  table.snapshots[1] = std::make_shared<Snapshot>();
  const auto keys = std::make_shared<DataFile>(DataFile{.content = Content::kEqualityDeletes, .snapshot_id = 1});
  std::vector<table::FileTask> tasks;
  for (const std::string& word : std::vector<std::string>(absl::StrSplit(files, ' '))) {
    const std::string path = fmt::format("{:03}{}", tasks.size(), word);
    auto& task = tasks.emplace_back(std::make_shared<DataFile>(
        DataFile{.path = path, .record_count = 100, .size_bytes = std::stol(word) * kMiB, .snapshot_id = 1}));
    if (word.contains('-')) {
      task.position_deletes = {std::make_shared<DataFile>(
          DataFile{.record_count = std::stol(word.substr(word.find('-') + 1)), .referenced_data_file = path})};
    }
    if (word.ends_with('e')) task.equality_deletes = {keys};
  }
  std::string text;
  for (const PartitionPlan& plan : Plan(table, tasks, Policy::Of(properties), planning)) {
    text = ToString(plan.mode);
    for (const Task& task : plan.tasks) {
      const auto words =
          task.inputs | std::views::transform([](const auto& input) { return input.file->path.substr(3); });
      text += fmt::format(" {}[{}]", task.kind == Task::Kind::kConvert ? "convert " : "", fmt::join(words, " "));
    }
  }
  return text;
}

TEST(Planning, FollowsTheTriggers) {
  const PlanOptions soon;
  const PlanOptions later{.now_ms = 3'600'000};
  const PlanOptions asked{.is_asked_for = true};
  const auto forced = [](Mode mode) { return PlanOptions{.mode = mode, .is_asked_for = true}; };
  const std::string eleven = "1 1 1 1 1 1 1 1 1 1 1";
  const std::vector<std::tuple<std::string, PlanOptions, std::string>> cases = {
      {eleven, soon, ""},
      {eleven + " 2", soon, "minor [" + eleven + " 2]"},
      {"120e 50 " + eleven, soon, "minor [" + eleven + "] convert [120e]"},
      {"1 16 17", later, "minor [1 16]"},
      {"1", later, ""},
      {"1-5", later, ""},
      {"1-5", asked, "minor [1-5]"},
      {"1-11", soon, ""},
      {"1-11", later, "minor [1-11]"},
      {"1e", later, "minor convert [1e]"},
      {"120-10", later, ""},
      {"120-11 120 50 1", soon, "major [120-11 1]"},
      {"50 50", later, ""},
      {"90 90 90", later, ""},
      {"60 90 60 90", soon, "major [60 60]"},
      {"120-50 50 50 1 1", forced(Mode::kMinor), "minor [1 1]"},
      {"50 50 1 120", forced(Mode::kMajor), "major [50 50 1]"},
      {"120 120", forced(Mode::kFull), ""},
      {"120 120-1", forced(Mode::kFull), "full [120] [120-1]"},
      {"120 1 1", {.full_is_due = true}, "full [120 1 1]"},
  };
  for (const auto& [files, planning, plan] : cases) EXPECT_EQ(PlanOf(files, planning), plan) << files;

  EXPECT_EQ(PlanOf("15 1 1", soon, {{"self-optimizing.minor.trigger.file-count", "2"}}), "minor [1 1]");
  EXPECT_EQ(PlanOf("1 1", asked, {{"self-optimizing.minor.trigger.interval", "-1"}}), "");
  EXPECT_EQ(PlanOf("120 120-1", forced(Mode::kFull), {{"self-optimizing.full.rewrite-all-files", "false"}}),
            "full [120-1]");
  EXPECT_EQ(PlanOf("120 120-1", forced(Mode::kFull), {{"self-optimizing.max-task-size-bytes", "300000000"}}),
            "full [120 120-1]");
}

}  // namespace
}  // namespace meltrun::optimize
