#include "optimize/indexing.h"

#include "table/claims.h"
#include "table/index/builder.h"
#include "table/index/definition.h"
#include "table/read/plan.h"

namespace meltrun::optimize {

using namespace iceberg;

void UpdateIndexes(table::Table& table, const IndexingOptions& options, Work& done) {
  if (!table::HasEverHadIndexes(table.metadata())) return;
  if (!options.dry_run)
    options.run({[&](const auto&) { table.environment().store.DeleteAll(UnusedSidecars(table, options.checks_sidecars)); }});
  if (table.current_snapshot() == nullptr) return;
  const table::Claim keeps_files(table, table::Claim::Kind::kSnapshot, table.current_snapshot()->id);
  const std::vector<FilePtr> files = ListFiles(table, table.current_snapshot()).data;
  for (const FieldPath& column : table::IndexedColumns(table.metadata(), table.metadata().schema().row)) {
    auto coverage = table::Coverage::Of(table, *column.field, files);
    if (options.dry_run) {
      done.data_files_indexed += std::ssize(coverage.unindexed);
      continue;
    }
    // Each task leaves fewer files or sidecars, unless someone deletes what it writes.
    for (size_t left = files.size() + coverage.parts.size() + 1; left > 0; --left) {
      const auto task = table::IndexTask::Next(*column.field, std::move(coverage));
      if (!task) break;
      constexpr int64_t kShortRowsMax = 16 << 20;
      options.run({[&](const auto& step) { done.index_bytes_written += task->Run(table, step); }, task->rows() > kShortRowsMax});
      done.data_files_indexed += std::ssize(task->files);
      coverage = table::Coverage::Of(table, *column.field, files);
    }
  }
}

}  // namespace meltrun::optimize
