#include "table/write/rewrite.h"

#include <numeric>

#include "base/units.h"
#include "iceberg/arrow_types.h"
#include "table/read/scan.h"
#include "table/write/file_writer.h"
#include "table/write/partitioned.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

Type WithLineage(const TableMetadata& table) {
  Type row = table.schema().row;
  if (table.format_version >= 3) row.fields.insert(row.fields.end(), {RowIdField(), LastUpdatedField()});
  return row;
}

}  // namespace

std::vector<DataFile> RewriteFiles(const Table& table, const std::vector<FileTask>& inputs, const TableMetadata& target,
                                   int64_t target_bytes, const std::function<void(int64_t)>& on_rows) {
  const Environment& environment = table.environment();
  const Type from = WithLineage(table.metadata());
  const Type to = WithLineage(target);
  const Projection convert(from, to, Projection::Match::kByName);
  const auto read = [&](const std::function<void(const BatchPtr&)>& consume) {
    Scan scan(table, inputs, {from});
    int64_t reported = 0;
    scan.ForEach([&](const FileRows& rows) {
      consume(convert(*rows.LiveRows()));
      if (on_rows) on_rows(scan.counts().read - reported);
      reported = scan.counts().read;
    });
  };

  if (const Partition& partition = inputs.at(0).file->partition; partition.spec_id == target.default_spec_id) {
    FileWriter writer(environment, target, {to, {.partition = partition}, target_bytes});
    read([&](const BatchPtr& batch) { writer.Write(batch); });
    return writer.Finish();
  }

  // Rows of an older spec may scatter over any number of partitions, so they are regrouped a memory's worth at a time.
  const int64_t gathered_bytes_max = std::min(kGiB, environment.memory_bytes / 4 / environment.pool.size());
  std::vector<DataFile> outputs;
  std::vector<BatchPtr> gathered;
  int64_t gathered_bytes = 0;
  const auto flush = [&] {
    const BatchPtr batch = Concatenate(ToArrow(to), std::exchange(gathered, {}));
    std::vector<int32_t> rows(batch->num_rows());
    std::ranges::iota(rows, 0);
    for (WrittenFile& written : WritePartitioned(environment, target, to, batch, rows, target_bytes)) {
      outputs.push_back(std::move(written.file));
    }
    gathered_bytes = 0;
  };
  read([&](const BatchPtr& batch) {
    gathered.push_back(batch);
    gathered_bytes += BytesOf(*batch);
    if (gathered_bytes >= gathered_bytes_max) flush();
  });
  flush();
  return outputs;
}

void SwapFiles(const Table& table, const std::vector<FileTask>& inputs, const std::vector<DataFile>& outputs,
               int64_t sequence_number, Change& change) {
  change.rewrites_sequence_number = sequence_number;
  change.added = outputs;
  for (const FileTask& input : inputs) change.removed.insert(input.file->identity());

  LiveFiles after = ListFiles(table, table.current_snapshot());
  std::erase_if(after.data, [&](const FilePtr& file) { return change.removed.contains(file->identity()); });
  const size_t survivors = after.data.size();
  for (DataFile output : outputs) {
    output.sequence_number = sequence_number;
    after.data.push_back(std::make_shared<const DataFile>(std::move(output)));
  }
  std::set<FilePtr> in_use;
  for (size_t i = 0; const FileTask& task : PairWithDeletes(table, after)) {
    in_use.insert_range(task.equality_deletes);
    // No position delete can name a file that is new, though its bounds may suggest so.
    if (i++ < survivors) in_use.insert_range(task.position_deletes);
  }
  for (const FilePtr& deletes : after.deletes) {
    if (!in_use.contains(deletes)) change.removed.insert(deletes->identity());
  }
}

}  // namespace meltrun::table
