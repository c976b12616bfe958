#include "table/write/dead_rows.h"

#include <algorithm>

#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "table/read/position_deletes.h"
#include "table/write/file_writer.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

DataFile DeletesFor(const DataFile& target) {
  return {.content = Content::kPositionDeletes, .partition = target.partition, .referenced_data_file = target.path};
}

DataFile WritePositionFile(const Environment& environment, const TableMetadata& table, const DataFile& target,
                           const Bitmap& dead) {
  FileWriter writer(environment, table, {PositionDeleteRow(), DeletesFor(target), INT64_MAX});
  std::vector<uint64_t> positions(dead.cardinality());
  dead.toUint64Array(positions.data());
  const auto all = std::make_shared<arrow::Int64Array>(std::ssize(positions), arrow::Buffer::FromVector(positions));
  constexpr int64_t kBatchRows = 4096;
  const ArrayPtr paths =
      Unwrap(arrow::MakeArrayFromScalar(arrow::StringScalar(target.path), std::min(kBatchRows, all->length())));
  const SchemaPtr schema = ToArrow(PositionDeleteRow());
  for (int64_t row = 0; row < all->length(); row += kBatchRows) {
    const ArrayPtr part = all->Slice(row, kBatchRows);
    writer.Write(arrow::RecordBatch::Make(schema, part->length(), {paths->Slice(0, part->length()), part}));
  }
  return writer.Finish().at(0);
}

void PutVectors(storage::ObjectStore& store, const std::string& location, std::string_view file) try {
  store.Put(location, file);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kDenied) throw;
  throw error.As(ErrorKind::kFailed)
      .With(Remedy::Advice("Some table buckets take no Puffin files. There, use --deletes equality, or a table with "
                           "--format-version 2."));
}

}  // namespace

void DeadRows::Load(std::span<const FileTask* const> tasks) {
  PositionDeletes stored(table_);
  std::vector<const FileTask*> outdated;
  for (const FileTask* task : tasks) {
    if (task->PositionDeleteIdentities() == dead_[task->file->path].deletes) continue;
    stored.Register(*task);
    outdated.push_back(task);
  }
  for (const FileTask* task : outdated)
    dead_[task->file->path] = {task->PositionDeleteIdentities(), stored.TakeDead(*task)};
}

void DeadRows::Add(const std::vector<NewDeletes>& more, Change& change) {
  std::vector<const FileTask*> touched;
  for (const auto& [task, positions] : more) {
    Dead& dead = dead_.at(task->file->path);
    const uint64_t before = dead.positions.cardinality();
    dead.positions |= positions;
    const std::vector<FilePtr>& old = task->position_deletes;
    const bool is_merged =
        old.empty() || (old.size() == 1 && old[0]->only_target().has_value() && !IsMisplacedVector(*old[0]));
    if (is_merged && dead.positions.cardinality() == before) continue;
    dead.deletes = {"uncommitted"};
    for (const FilePtr& deletes : old) {
      if (deletes->only_target().has_value()) change.removed.insert(deletes->identity());
    }
    const auto rows = static_cast<uint64_t>(task->file->record_count);
    if (dead.positions.cardinality() == rows && (rows == 0 || dead.positions.maximum() < rows)) {
      change.removed.insert(task->file->identity());
    } else if (!dead.positions.isEmpty()) {
      touched.push_back(task);
    }
  }
  Write(touched, change);
}

void DeadRows::ForgetAllBut(const std::vector<FileTask>& live) {
  std::map<std::string, Dead> kept;
  for (const FileTask& task : live) kept.insert(dead_.extract(task.file->path));
  dead_ = std::move(kept);
}

void DeadRows::Write(const std::vector<const FileTask*>& touched, Change& change) {
  if (touched.empty()) return;
  const Environment& environment = table_.environment();
  std::vector<DataFile> written(touched.size());
  const auto dead_of = [&](size_t i) -> Dead& { return dead_.at(touched[i]->file->path); };
  if (change.metadata.format_version >= 3) {
    const std::string location = NewFileLocation(change.metadata, std::nullopt, "-vectors.puffin");
    std::vector<DeletionVector> vectors;
    for (size_t i = 0; i < touched.size(); ++i) vectors.push_back({touched[i]->file->path, &dead_of(i).positions});
    const PuffinFile file = WritePuffin(vectors);
    PutVectors(environment.store, location, file.bytes);
    for (size_t i = 0; i < touched.size(); ++i) {
      written[i] = DeletesFor(*touched[i]->file);
      written[i].path = location;
      written[i].format = "PUFFIN";
      written[i].record_count = static_cast<int64_t>(dead_of(i).positions.cardinality());
      written[i].size_bytes = std::ssize(file.bytes);
      written[i].content_offset = file.extents[i].offset;
      written[i].content_size = file.extents[i].length;
    }
  } else {
    environment.pool.ForEach(touched.size(), [&](size_t i) {
      written[i] = WritePositionFile(environment, change.metadata, *touched[i]->file, dead_of(i).positions);
    });
  }
  for (size_t i = 0; i < touched.size(); ++i) {
    dead_of(i).deletes = {written[i].identity()};
    change.transient.insert(written[i].path);
  }
  change.added.append_range(written);
}

}  // namespace meltrun::table
