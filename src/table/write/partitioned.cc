#include "table/write/partitioned.h"

#include <absl/container/flat_hash_map.h>

#include "base/bytes.h"
#include "base/units.h"
#include "iceberg/arrow_types.h"
#include "table/write/file_writer.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// Each takes a file, so this many are nearly always a mistake in the partitioning.
constexpr int64_t kPartitionsMax = 100'000;

// Divides the groups further by one more partition field.
std::vector<PartitionRows> Refine(const std::vector<PartitionRows>& groups, const Transform& transform,
                                  const Type& source, const arrow::Array* column) {
  const Type result = transform.ResultType(source);
  std::vector<PartitionRows> refined;
  for (const PartitionRows& group : groups) {
    absl::flat_hash_map<std::string, size_t> index_of_value;
    for (const int32_t row : group.rows) {
      const Literal value = column ? transform.Apply(source, LiteralAt(source, *column, row)) : Literal();
      const std::string name = IsNull(value) ? "" : IsNan(value) ? "NaN" : "=" + ToBytes(result, value);
      const auto [index, is_new] = index_of_value.try_emplace(name, refined.size());
      if (is_new) refined.emplace_back(group.partition).partition.values.push_back(value);
      refined[index->second].rows.push_back(row);
      if (std::ssize(refined) <= kPartitionsMax) continue;
      throw Error(fmt::format("the rows of one commit fall into over {} partitions", FormatCount(kPartitionsMax)),
                  "Partition more coarsely, as by bucket(16, id) or day(ts), or lower --commit-rows.");
    }
  }
  return refined;
}

// Small batches are joined in lots that fit the processor's cache, since each call to take rows has its price.
void WriteChosen(const Batches& all, std::span<const int32_t> rows, FileWriter& writer) {
  int32_t first = 0;
  std::vector<int32_t> own;
  for (auto next = all.batches.begin(); next != all.batches.end();) {
    Batches lot{all.schema};
    for (int64_t bytes = 0; next != all.batches.end() && bytes < 512 * kKiB;)
      bytes += BytesOf(*lot.batches.emplace_back(*next++));
    const auto size = static_cast<int32_t>(lot.size());
    own.assign(rows.begin(), std::ranges::lower_bound(rows, first + size));
    rows = rows.subspan(own.size());
    for (int32_t& row : own) row -= first;
    first += size;
    if (std::ssize(own) < size) lot.batches = {TakeRows(lot.Whole(), own)};
    for (const BatchPtr& batch : lot.batches) writer.Write(batch);
  }
}

}  // namespace

std::vector<PartitionRows> GroupByPartition(const TableMetadata& table, const Type& row,
                                            const arrow::RecordBatch& batch, std::span<const int32_t> rows) {
  std::vector<PartitionRows> groups = {{{table.default_spec_id}, {rows.begin(), rows.end()}}};
  for (const PartitionField& field : table.spec().fields) {
    const auto source = FindPath(row, field.source_id);  // A void field's source may have been dropped.
    const ArrayPtr column = source ? ColumnAt(batch, *source) : nullptr;
    groups = Refine(groups, field.transform, table.SourceType(field), column.get());
  }
  return groups;
}

std::vector<WrittenFile> WritePartitioned(const Environment& environment, const TableMetadata& table, const Type& row,
                                          Batches all, std::span<const int32_t> rows, int64_t target_bytes) {
  std::vector<PartitionRows> groups;
  if (table.spec().fields.empty()) {
    groups.push_back({{table.default_spec_id}, {rows.begin(), rows.end()}});
  } else {
    all.batches = {all.Whole()};
    groups = GroupByPartition(table, row, *all.batches[0], rows);
  }
  std::vector<std::vector<DataFile>> files(groups.size());
  environment.pool.ForEach(groups.size(), [&](size_t i) {
    FileWriter::Options options{row, {.partition = groups[i].partition}, target_bytes};
    // Rows that are picked out are copies, and wait in the writer until they fill a row group.
    if (table.spec().fields.empty() && std::ssize(rows) < all.size()) options.buffer_bytes_max = 8 * kMiB;
    FileWriter writer(environment, table, std::move(options));
    WriteChosen(all, groups[i].rows, writer);
    files[i] = writer.Finish();
  });

  std::vector<WrittenFile> written;
  for (size_t i = 0; i < groups.size(); ++i) {
    auto next = groups[i].rows.begin();
    for (const DataFile& file : files[i]) {
      written.push_back({file, {next, next + file.record_count}});
      next += file.record_count;
    }
  }
  return written;
}

}  // namespace meltrun::table
