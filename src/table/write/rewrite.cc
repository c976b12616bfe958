#include "table/write/rewrite.h"

#include <absl/container/flat_hash_set.h>

#include <numeric>

#include "base/flags.h"
#include "base/units.h"
#include "iceberg/arrow_types.h"
#include "table/read/scan.h"
#include "table/sort/shuffle_writer.h"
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

void AddLive(const FileRows& rows, Bitmap& live) {
  // The place of a row is found by its rank, so they must come in order.
  Invariant(live.isEmpty() || std::cmp_less(live.maximum(), rows.first_position));
  if (rows.live.empty()) return live.addRange(rows.first_position, rows.first_position + rows.live_count);
  std::vector<uint64_t> positions(std::from_range, FlaggedRows(rows.live));
  for (uint64_t& position : positions) position += rows.first_position;
  live.addMany(positions.size(), positions.data());
}

std::vector<Rewrite::Origin> ReadAll(Scan& scan, size_t inputs, const InputOptions& reading,
                                     const std::function<void(const FileRows&)>& consume) {
  std::vector<Rewrite::Origin> origins(inputs);
  Scan::Cursor cursor(scan);
  int64_t given = 0;
  int64_t reported = 0;
  while (const std::optional<FileRows> rows = cursor.Next()) {
    Rewrite::Origin& origin = origins[cursor.task()];
    if (origin.copied.isEmpty()) origin.rows_before = given;
    AddLive(*rows, origin.copied);
    given += rows->live_count;
    consume(*rows);
    const int64_t read = scan.counts().read;
    reading.on_rows(read - std::exchange(reported, read));
  }
  for (Rewrite::Origin& origin : origins) origin.copied.runOptimize();
  return origins;
}

// Rows of an older spec may scatter over any number of partitions, so they are regrouped a memory's worth at a time.
class Regrouper {
 public:
  Regrouper(const Environment& environment, const RewriteTarget& target, const Type& row,
            RowPermutation::Recorder& places)
      : environment_(environment), target_(target), row_(row), places_(places) {}

  void Write(const BatchPtr& batch) {
    gathered_.push_back(batch);
    gathered_bytes_ += BytesOf(*batch);
    if (gathered_bytes_ >= std::min(kGiB, environment_.memory_bytes / 4 / environment_.pool.size())) Flush();
  }

  std::vector<DataFile> Finish() {
    Flush();
    return std::move(outputs_);
  }

 private:
  void Flush() {
    const BatchPtr batch = Concatenate(ToArrow(row_), std::exchange(gathered_, {}));
    gathered_bytes_ = 0;
    std::vector<int32_t> rows(batch->num_rows());
    std::ranges::iota(rows, 0);
    const Batches all{batch->schema(), {batch}};
    for (WrittenFile& written : WritePartitioned(environment_, target_.metadata, row_, all, rows, target_.file_bytes)) {
      for (const int32_t row : written.rows) places_.Next(rows_flushed_ + row);
      outputs_.push_back(std::move(written.file));
    }
    rows_flushed_ += rows.size();
  }

  const Environment& environment_;
  const RewriteTarget& target_;
  const Type& row_;
  RowPermutation::Recorder& places_;
  std::vector<DataFile> outputs_;
  uint64_t rows_flushed_ = 0;
  std::vector<BatchPtr> gathered_;
  int64_t gathered_bytes_ = 0;
};

}  // namespace

std::vector<Rewrite::Origin> FindLiveRows(const Table& table, const std::vector<FileTask>& inputs,
                                          const InputOptions& reading) {
  Scan scan(table, inputs, {.columns = Type::Struct({}), .shared_deletes = reading.shared_deletes});
  std::vector<Rewrite::Origin> live = ReadAll(scan, inputs.size(), reading, [](const FileRows&) {});

  // The caller finds the dead rows by counting up to the manifest's number.
  int64_t recorded = 0;
  for (const FileTask& input : inputs) recorded += input.file->record_count;
  if (scan.counts().read != recorded) {
    throw Error(fmt::format("{}, or a file beside it, has more rows than its manifest says", inputs[0].file->path),
                "Rewrite it with: meltrun optimize TABLE --mode full");
  }
  return live;
}

Bitmap Rewrite::PlacesOf(size_t input, const Bitmap& positions) const {
  const auto& [copied, rows_before] = origins[input];
  std::vector<uint64_t> rows;
  for (const uint64_t position : positions& copied) rows.push_back(rows_before + copied.rank(position) - 1);
  rows = places.Of(std::move(rows));
  std::ranges::sort(rows);
  return {rows.size(), rows.data()};
}

std::vector<Bitmap> Rewrite::PositionsAt(const Bitmap& chosen) const {
  std::vector<Bitmap> positions(outputs.size());
  size_t output = 0;
  uint64_t first = 0;
  for (const uint64_t place : chosen) {
    while (place >= first + outputs.at(output).record_count) first += outputs[output++].record_count;
    positions[output].add(place - first);
  }
  return positions;
}

Rewrite RewriteFiles(const Table& table, const std::vector<FileTask>& inputs, const RewriteTarget& target,
                     const InputOptions& reading) {
  const Type from = WithLineage(table.metadata());
  const Type to = WithLineage(target.metadata);
  Projection convert(from, to, Projection::Match::kByName);
  const Partition& partition = inputs.at(0).file->partition;
  const bool keeps_partition = !target.takes_current_spec || partition.spec_id == target.metadata.default_spec_id;
  const bool compact = keeps_partition && !target.sorting && !target.edit && from == to;
  if (compact) convert.KeepCompact();
  constexpr int64_t kBytesAhead = 16 * kMiB;  // A quarter of a second of rewriting.
  Scan scan(table, inputs,
            {.columns = from,
             .compact = compact,
             .enough_ahead = kBytesAhead,
             .shared_deletes = reading.shared_deletes,
             .fills_cache = false});
  int64_t rows_max = 0;
  for (const FileTask& input : inputs) rows_max += input.file->record_count;
  RowPermutation::Recorder places(table.environment(), rows_max);
  Rewrite rewrite;
  const auto fill = [&](auto& writer) -> auto& {
    rewrite.origins = ReadAll(scan, inputs.size(), reading, [&](const FileRows& rows) {
      const BatchPtr live = rows.LiveRows();
      writer.Write(convert(target.edit ? *target.edit(live) : *live));
    });
    return writer;
  };
  if (!keeps_partition) {
    Regrouper writer(table.environment(), target, to, places);
    rewrite.outputs = fill(writer).Finish();
  } else if (target.sorting && target.shuffles) {
    ShuffleWriter writer(table, partition, to, *target.sorting, [&] { reading.on_rows(0); });
    rewrite.outputs = fill(writer).Finish(places, rewrite.parts);
  } else if (target.sorting) {
    SortedWriter writer(table, inputs, to, *target.sorting, target.file_bytes, [&] { reading.on_rows(0); });
    rewrite.outputs = fill(writer).Finish(places);
  } else {
    FileWriter writer(table.environment(), target.metadata, {to, {.partition = partition}, target.file_bytes});
    rewrite.outputs = fill(writer).Finish();
  }
  rewrite.places = std::move(places).Finish();
  return rewrite;
}

void DropUnusedDeletes(const Table& table, Change& change,
                       const std::function<bool(const DataFile&, const DataFile&)>& is_absorbed) {
  LiveFiles after = ListFiles(table, table.current_snapshot());
  std::erase_if(after.data, [&](const FilePtr& file) { return change.removed.contains(file->identity()); });
  const size_t survivors = after.data.size();
  for (DataFile output : change.added) {
    if (output.content != Content::kData || !change.rewrites_sequence_number) continue;
    output.sequence_number = *change.rewrites_sequence_number;
    after.data.push_back(std::make_shared<const DataFile>(std::move(output)));
  }
  absl::flat_hash_set<std::string> in_use;  // By identity, which a faulty writer may have listed twice.
  absl::flat_hash_set<const DataFile*> noted;
  for (size_t i = 0; FileTask& task : PairWithDeletes(table, after)) {
    // No position delete can name a file that is new, though its bounds may suggest so.
    if (i++ < survivors) task.equality_deletes.append_range(task.position_deletes);
    for (const FilePtr& deletes : task.equality_deletes) {
      if (noted.contains(deletes.get()) || (is_absorbed && is_absorbed(*task.file, *deletes))) continue;
      noted.insert(deletes.get());
      in_use.insert(deletes->identity());
    }
  }
  for (const FilePtr& deletes : after.deletes) {
    if (!in_use.contains(deletes->identity())) change.removed.insert(deletes->identity());
  }
}

}  // namespace meltrun::table
