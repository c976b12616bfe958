#include "table/write/bulk_load.h"

#include <deque>
#include <numeric>

#include "iceberg/arrow_types.h"
#include "table/write/erased_rows.h"
#include "table/write/file_writer.h"
#include "table/write/partitioned.h"
#include "table/write/spilled.h"

namespace meltrun::table {

using namespace iceberg;

BulkLoad::BulkLoad(const Environment& environment, TableMetadata table, const BatchStream& rows)
    : store_(environment.store), environment_(environment.WithStore(store_)), table_(std::move(table)) {
  std::optional<Projection> projection;
  const ErasedRows erased(environment, table_);
  const BatchStream projected = [&]() -> BatchPtr {
    const BatchPtr batch = rows();
    if (!batch) return nullptr;
    if (!projection) projection.emplace(FromArrow(*batch->schema()), table_.schema().row, Projection::Match::kByName);
    return erased.Without((*projection)(*batch));
  };
  WriteGrouped(projected);
}

const std::vector<DataFile>& BulkLoad::Take() {
  for (const DataFile& file : files_) store_.Keep(file.path);
  return files_;
}

void BulkLoad::Write(const Partition& partition, const BatchStream& rows) {
  FileWriter writer(environment_, table_, {table_.schema().row, {.partition = partition}});
  while (const BatchPtr batch = rows()) writer.Write(batch);
  files_.append_range(writer.Finish());
}

// An open file for each partition would take memory without bound, so the rows wait on disk.
void BulkLoad::WriteGrouped(const BatchStream& rows) {
  if (table_.spec().fields.empty()) return Write({table_.default_spec_id}, rows);
  const Type& row = table_.schema().row;
  const int64_t lot_bytes = std::min(environment_.memory_bytes / 16, 32 * kMiB);
  std::map<Partition, std::deque<SpilledBatch>> waiting;
  for (BatchPtr batch = rows(); batch;) {
    std::vector<BatchPtr> parts;
    for (int64_t bytes = 0; batch && bytes < lot_bytes; batch = rows()) bytes += BytesOf(*parts.emplace_back(batch));
    const BatchPtr lot = Concatenate(ToArrow(row), std::exchange(parts, {}));
    std::vector<int32_t> all(lot->num_rows());
    std::ranges::iota(all, 0);
    for (const auto& [partition, own] : GroupByPartition(table_, row, *lot, all))
      waiting[partition].emplace_back(*environment_.spill, *TakeRows(lot, own));
  }
  for (; !waiting.empty(); waiting.erase(waiting.begin())) {
    const auto& [partition, batches] = *waiting.begin();
    auto next = batches.begin();
    Write(partition, [&] { return next == batches.end() ? nullptr : (next++)->Read(); });
  }
}

}  // namespace meltrun::table
