#include "table/write/row_deleter.h"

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
  if (!std::string_view(error.what()).contains("AccessDenied")) throw;
  throw Error(error.what(), error.hint() +
                                "\nSome table buckets take no Puffin files. There, use --deletes equality, or a table "
                                "with --format-version 2.");
}

}  // namespace

std::vector<int64_t> RowDeleter::Delete(std::span<const Key> keys, Change& change) {
  const std::vector<FileTask> tasks = CurrentTasks(table_);
  const std::vector<KeyIndex::Match> matches = index_.Find(tasks, keys);
  const std::vector<Dead*> dead = LoadDead(tasks, matches);

  std::vector<int64_t> row_ids(keys.size(), kInheritedRowId);
  std::vector<size_t> row_id_source(keys.size());
  std::vector<std::vector<uint32_t>> newly_dead(tasks.size());
  for (const auto& [key, task, position, row_id] : matches) {
    if (dead[task]->positions.contains(position)) continue;
    newly_dead[task].push_back(position);
    // Of a key's copies the newest is the one that equality deletes may have left, and tasks are oldest first.
    const std::optional<int64_t>& first_row_id = tasks[task].file->first_row_id;
    if (!first_row_id || task < row_id_source[key]) continue;
    row_ids[key] = row_id == kInheritedRowId ? *first_row_id + position : row_id;
    row_id_source[key] = task;
  }

  std::vector<const FileTask*> touched;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (newly_dead[i].empty()) continue;
    dead[i]->deletes = {"uncommitted"};
    dead[i]->positions.addMany(newly_dead[i].size(), newly_dead[i].data());
    for (const FilePtr& old : tasks[i].position_deletes) {
      if (old->only_target() != nullptr) change.removed.insert(old->identity());
    }
    if (std::cmp_equal(dead[i]->positions.cardinality(), tasks[i].file->record_count)) {
      change.removed.insert(tasks[i].file->identity());
    } else {
      touched.push_back(&tasks[i]);
    }
  }
  WriteDeletes(touched, change);
  return row_ids;
}

// For each task that has a match, its dead positions.
std::vector<RowDeleter::Dead*> RowDeleter::LoadDead(const std::vector<FileTask>& tasks,
                                                    const std::vector<KeyIndex::Match>& matches) {
  std::map<std::string, Dead> of_live_files;
  for (const FileTask& task : tasks) of_live_files.insert(dead_.extract(task.file->path));
  dead_ = std::move(of_live_files);

  PositionDeletes stored(table_);
  std::vector<Dead*> dead(tasks.size());
  std::vector<size_t> outdated;
  for (const KeyIndex::Match& match : matches) {
    if (dead[match.task] != nullptr) continue;
    const FileTask& task = tasks[match.task];
    dead[match.task] = &dead_[task.file->path];
    if (task.PositionDeleteIdentities() == dead[match.task]->deletes) continue;
    stored.Register(task);
    outdated.push_back(match.task);
  }
  for (const size_t i : outdated) *dead[i] = {tasks[i].PositionDeleteIdentities(), stored.TakeDead(tasks[i])};
  return dead;
}

void RowDeleter::WriteDeletes(const std::vector<const FileTask*>& touched, Change& change) {
  if (touched.empty()) return;
  const Environment& environment = table_.environment();
  std::vector<DataFile> written(touched.size());
  const auto dead_of = [&](size_t i) -> Dead& { return dead_.at(touched[i]->file->path); };
  if (change.metadata.format_version >= 3) {
    const std::string location = NewFileLocation(change.metadata, std::nullopt, "-deletes.puffin");
    PuffinWriter puffin;
    for (size_t i = 0; i < touched.size(); ++i) {
      const auto [offset, length] = puffin.AddVector(touched[i]->file->path, dead_of(i).positions);
      written[i] = DeletesFor(*touched[i]->file);
      written[i].path = location;
      written[i].format = "PUFFIN";
      written[i].record_count = static_cast<int64_t>(dead_of(i).positions.cardinality());
      written[i].content_offset = offset;
      written[i].content_size = length;
    }
    const std::string file = std::move(puffin).Finish();
    PutVectors(environment.store, location, file);
    for (DataFile& vector : written) vector.size_bytes = std::ssize(file);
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
