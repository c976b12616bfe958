#include "optimize/health.h"

#include <fmt/format.h>

#include <cmath>

#include "base/units.h"
#include "optimize/clustering.h"
#include "optimize/planner.h"

namespace meltrun::optimize {

using namespace iceberg;

Health Health::Of(const table::Table& table, const Policy& policy) {
  const table::LiveFiles files = ListFiles(table, table.current_snapshot());
  int64_t rows = 0;
  std::vector<table::FileTask> undersized;
  for (const FilePtr& file : files.data) {
    rows += file->record_count;
    if (file->size_bytes < policy.undersized_bytes) undersized.push_back({file});
  }
  int64_t surplus = 0;
  for (const auto& [partition, own] : ByPartition(std::move(undersized)))
    surplus += std::ssize(own) - std::ssize(Pack(own, policy.target_bytes));
  int64_t equality_files = 0;
  int64_t keys = 0;
  int64_t positions = 0;
  for (const FilePtr& file : files.deletes) {
    equality_files += file->content == Content::kEqualityDeletes ? 1 : 0;
    (file->content == Content::kEqualityDeletes ? keys : positions) += file->record_count;
  }

  Health health;
  const auto share = [](int64_t part, int64_t whole) {
    return std::min(1.0, static_cast<double>(part) / static_cast<double>(std::max<int64_t>(1, whole)));
  };
  const auto charge = [&](int points_max, double severity, std::string reason) {
    if (severity <= 0) return;
    health.flaws.push_back({static_cast<int>(std::ceil(points_max * severity)), std::move(reason)});
    health.score -= health.flaws.back().points;
  };
  constexpr int64_t kHarmlessFiles = 20;  // So few cost little in any table, however small.
  const int64_t count = std::ssize(files.data);
  charge(40, share(surplus, count + kHarmlessFiles),
         fmt::format("{} where {} would do", Counted(count, "data file"), FormatCount(count - surplus)));
  charge(40, std::max(share(equality_files, equality_files + kHarmlessFiles), share(2 * keys, rows)),
         fmt::format("{} with {}, which every read must match", Counted(equality_files, "equality-delete file"),
                     Counted(keys, "key")));
  charge(20, share(2 * positions, rows),
         fmt::format("{:.1f}% of the stored rows are deleted by position", 100 * share(positions, rows)));
  return health;
}

OrderStats OrderStats::Of(const table::Table& table, const table::RowOrder& order) {
  OrderStats result;
  const std::vector<table::FileTask> all = CurrentTasks(table);
  for (const auto& [partition, files] : ByPartition(all)) {
    const Clustering clustering(table.metadata(), order, files);
    result.overlap += clustering.Overlaps() / static_cast<double>(all.size());
    for (const table::FileTask& task : files) {
      if (clustering.SortStateOf(task) != table::SortState::kUnsorted) continue;
      ++result.unsorted_files;
      result.unsorted_bytes += task.file->size_bytes;
    }
  }
  return result;
}

}  // namespace meltrun::optimize
