#include "table/write/table_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/random.h"
#include "iceberg/arrow_types.h"
#include "iceberg/evolution.h"
#include "iceberg/projection.h"
#include "table/commit/commit.h"
#include "table/read/scan.h"
#include "table/write/file_writer.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

// Whatever a data file's contents and place depend on.
Json LayoutOf(const TableMetadata& table) {
  return {table.format_version,  table.DataFolder(),          ToJson(table.schema().row),
          table.default_spec_id, ToJson(table.spec().fields), table.Property(kErasedProperty)};
}

// The deletes go under a spec without fields, which makes them reach a row in whichever partition it was.
void AddEqualityDeletes(const Environment& environment, const Type& key, const FoldedChanges& folded, Change& change) {
  if (folded.replacing_values.empty()) return;
  DataFile prototype{.content = Content::kEqualityDeletes, .partition = {AddSpec(change.metadata, {})}};
  for (const Field& field : key.fields) prototype.equality_ids.push_back(field.id);
  FileWriter writer(environment, change.metadata, {key, prototype});
  writer.Write(TakeRows(folded.key_values, folded.replacing_values));
  for (DataFile& file : writer.Finish()) {
    change.transient.insert(file.path);
    change.added.push_back(std::move(file));
  }
}

// An updated row keeps its id. A new one has null, and inherits an id from its file.
Batches WithRowIds(const FoldedChanges& folded, const std::vector<int64_t>& id_of_key) {
  std::vector<int64_t> ids(folded.rows.size());
  std::vector<uint8_t> known((ids.size() + 7) / 8);
  for (size_t key = 0; key < id_of_key.size(); ++key) {
    if (folded.row_of_key[key] == ChangeBatch::kNone || id_of_key[key] == kInheritedRowId) continue;
    ids[folded.row_of_key[key]] = id_of_key[key];
    arrow::bit_util::SetBit(known.data(), folded.row_of_key[key]);
  }
  const arrow::Int64Array column(folded.rows.size(), arrow::Buffer::FromVector(std::move(ids)),
                                 arrow::Buffer::FromVector(std::move(known)));
  const SchemaPtr& schema = folded.rows.schema;
  Batches rows{Unwrap(schema->AddField(schema->num_fields(), ToArrow(RowIdField())))};
  for (int64_t first = 0; const BatchPtr& batch : folded.rows.batches) {
    arrow::ArrayDataVector columns = batch->column_data();
    columns.push_back(column.data()->Slice(first, batch->num_rows()));
    rows.batches.push_back(arrow::RecordBatch::Make(rows.schema, batch->num_rows(), std::move(columns)));
    first += batch->num_rows();
  }
  return rows;
}

}  // namespace

TableWriter::TableWriter(Table& table, Options options)
    : table_(table),
      options_(std::move(options)),
      row_(table.exists() ? table.metadata().schema().row : Type::Struct({})) {
  if (table.exists()) RequireWritable(table.metadata());
  StartNewTail();
}

void TableWriter::Reshape(const Type& row, const std::vector<std::string>& key, Annotate annotate) {
  Type storable = options_.owns_schema ? row : WithStorableDefaults(row, table_);
  const bool writes_defaults = std::ranges::any_of(row.fields, [&](const Field& field) {
    return row_.Child(field.name) == nullptr && storable.Child(field.name)->attributes != field.attributes;
  });
  if (TableMetadata known{.schemas = {{.row = row_}}};
      !options_.owns_schema && (writes_defaults || !EvolveSchema(known, row).empty())) {
    PendingChanges converted = pending_;
    converted.Convert(row);
    CommitDrops();
    RetypeColumns(table_, row_, row, annotate);
    pending_ = std::move(converted);
  }
  row_ = std::move(storable);
  source_key_ = key;
  key_ = options_.merge.RowKey(key);
  annotate_ = std::move(annotate);
  StartNewTail();
}

void TableWriter::DropColumn(const std::string& name, std::function<bool(const Properties&)> is_done) {
  if (table_.exists()) {
    TableMetadata trial = table_.metadata();
    iceberg::DropColumn(trial, name);  // Throws now if the commit would.
  }
  std::erase_if(row_.fields, [&](const Field& field) { return field.name == name; });
  pending_.DropColumn(name);
  for (SpilledChanges& spilled : spilled_) spilled.Edit([name](PendingChanges& changes) { changes.DropColumn(name); });
  drops_[name] = std::move(is_done);
  StartNewTail();
}

void TableWriter::RenameColumns(const Renames& renames) {
  if (renames.empty()) return;
  Invariant(options_.owns_schema && !load_);
  for (const Field& field : table_.exists() ? table_.metadata().schema().row.fields : std::vector<Field>()) {
    const std::string name = new_names_.contains(field.id) ? new_names_[field.id] : field.name;
    if (renames.contains(name)) new_names_[field.id] = renames.at(name);
    if (IsDisplaced(renames, name)) new_names_.erase(field.id);
  }
  pending_.RenameColumns(renames);
  for (SpilledChanges& spilled : spilled_)
    spilled.Edit([renames](PendingChanges& changes) { changes.RenameColumns(renames); });
  StartNewTail();
}

WriterSchema TableWriter::CurrentSchema() const {
  WriterSchema schema{row_, key_,       options_.owns_schema,           options_.is_partial,
                      {},   new_names_, options_.merge.keeps_old_rows()};
  if (!table_.exists()) return schema;
  for (const auto& [name, is_done] : drops_) {
    const Field* column = table_.metadata().schema().row.Child(name);
    if (column != nullptr && !is_done(table_.metadata().properties)) schema.dropped_ids.push_back(column->id);
  }
  return schema;
}

// A rewrite matches columns by name, so it would copy a dropped column's values into its successor.
void TableWriter::CommitDrops() {
  if (drops_.empty() || !table_.exists()) return;
  table::Commit(table_, [&] {
    Change change{.metadata = table_.metadata()};
    WriterSchema{.dropped_ids = CurrentSchema().dropped_ids}.ApplyTo(change.metadata);
    return change;
  });
  drops_.clear();
}

TableMetadata TableWriter::Draft() const {
  TableMetadata table{.format_version = options_.new_table.format_version,
                      .uuid = RandomUuid(),
                      .location = table_.environment().catalog.NewTableLocation(table_.name()),
                      .schemas = {{.id = -1, .row = Type::Struct({})}},
                      .properties = options_.new_table.properties};
  table.current_schema_id = -1;
  EvolveSchema(table, row_);
  table.schemas.erase(table.schemas.begin());
  Schema& schema = table.schemas.at(0);
  for (const std::string& name : key_) {
    Field* column = schema.row.Child(name);
    Invariant(column != nullptr);
    if (key_.back() == kValidToColumn) continue;  // See WriterSchema::ApplyTo.
    column->required = true;
    schema.identifier_ids.push_back(column->id);
  }
  table.specs = {ParsePartitionSpec(options_.new_table.partition_by, schema.row)};
  table.last_partition_id += static_cast<int>(table.spec().fields.size());
  table.properties.insert({{"write.parquet.compression-codec", "zstd"},
                           {"write.metadata.delete-after-commit.enabled", "true"},
                           {kShortHistoryProperty, "true"}});
  return table;
}

void TableWriter::Add(ChangeBatch batch) {
  if (merges() && options_.merge.keeps_old_rows() && std::exchange(batch.truncates, false))
    DeleteAllRows(batch.truncated_at_us);
  if (batch.truncates) {
    if (load_) load_->tasks.clear();
    spilled_.clear();
    StartNewTail();
  }
  truncates_ |= batch.truncates;
  pending_.Add(std::move(batch));
}

void TableWriter::AddOrSpill(ChangeBatch batch) {
  Add(std::move(batch));
  if (pending_bytes() >= table_.environment().memory_bytes / 8) Spill();
}

void TableWriter::DeleteAllRows(int64_t time_us) {
  const TableMetadata next = NextMetadata();
  const Type& row = next.schema().row;
  const Type key = KeyNamed(next, source_key_);
  const auto delete_keys_of = [&](const arrow::RecordBatch& rows) {
    const BatchPtr keys = Projection(FromArrow(*rows.schema()), key, Projection::Match::kByName)(rows);
    AddOrSpill(DeletesAt(time_us, keys, options_.merge));
  };
  const PendingChanges pending = pending_;
  const size_t spilled_count = spilled_.size();
  std::vector<FileTask> tasks = has_stored_rows() ? CurrentTasks(table_) : std::vector<FileTask>();
  if (load_) tasks.append_range(load_->tasks);
  Scan(table_, tasks, {key, Filter::On(row, IsCurrentRow(options_.merge, row))}).ForEach([&](const FileRows& rows) {
    delete_keys_of(*rows.LiveRows());
  });
  for (size_t i = 0; i <= spilled_count; ++i) {
    const PendingChanges changes = i < spilled_count ? spilled_[i].Read() : pending;
    for (const ChangesPtr& batch : changes.batches()) delete_keys_of(*batch->rows);
  }
}

void TableWriter::Truncate() {
  Invariant(!has_pending());
  truncates_ = true;
}

TableMetadata TableWriter::PlanFiles() {
  CreateIfCatalogMust();
  return NextMetadata();
}

void TableWriter::Load(LoadedFiles files) {
  Invariant(pending_.empty() && spilled_.empty() && !load_);
  load_ = std::make_unique<LoadedFiles>(std::move(files));
}

void TableWriter::Discard() {
  ClearPending();
  staged_ = {};
  deleter_.reset();
}

void TableWriter::Spill() {
  if (pending_.empty()) return;
  CreateEmpty();
  spilled_.emplace_back(*table_.environment().spill, std::exchange(pending_, {}));
  StartNewTail();
}

bool TableWriter::ChangesMetadata() const {
  const TableMetadata next = NextMetadata();
  return next.current_schema_id != table_.metadata().current_schema_id ||
         next.properties != table_.metadata().properties;
}

void TableWriter::StartNewTail() {
  tail_id_ = RandomPositiveInt64();
  replaced_.reset();
  merged_.reset();
  unerased_count_ = 0;
}

const ErasedRows& TableWriter::DropErased(const TableMetadata& next) {
  if (!erased_ || !erased_->IsFor(next)) {
    erased_.emplace(table_.environment(), next);
    unerased_count_ = 0;
  }
  const ErasedRows& erased = *erased_;
  if (!erased.empty() && erased.Without(pending_.From(unerased_count_))) {
    pending_ = erased.Without(pending_).value_or(pending_);
    StartNewTail();
  }
  unerased_count_ = pending_.size();
  return erased;
}

MergedChanges& TableWriter::MergePending(const TableMetadata& next, RowDeleter* stored) try {
  if (merged_ && !merged_->IsFor(table_, next)) StartNewTail();
  if (!merged_) merged_.emplace(table_, next, source_key_, options_.merge, tombstones_);
  merged_->CatchUp(pending_, stored);
  return *merged_;
} catch (...) {
  StartNewTail();
  throw;
}

const PendingChanges& TableWriter::PlainChanges() {
  if (table_.metadata().properties.contains(kErasedProperty)) DropErased(NextMetadata());
  if (!merges() || pending_.empty()) return pending_;
  const TableMetadata next = NextMetadata();
  if (has_stored_rows()) Deleter(next).Begin(CurrentTasks(table_));
  return MergePending(next, has_stored_rows() ? &Deleter(next) : nullptr).changes();
}

StoredRows TableWriter::ReadStored(std::span<const Key> keys, const Type& columns) {
  key_ = KeyColumns(table_.metadata());
  RowDeleter& deleter = Deleter(table_.metadata());
  deleter.Begin(CurrentTasks(table_));
  return deleter.Read(keys, columns);
}

Tail TableWriter::MakeTail() {
  const PendingChanges& changes = PlainChanges();
  const Snapshot* snapshot = table_.current_snapshot();
  const bool is_resolved =
      replaced_ && snapshot != nullptr && replaced_->snapshot_id == snapshot->id && resolved_count_ == changes.size();
  return {.id = tail_id_, .schema = CurrentSchema(), .changes = changes, .replaced = is_resolved ? replaced_ : nullptr};
}

void TableWriter::FindReplacedRows() {
  const Snapshot* snapshot = table_.current_snapshot();
  if (key_.empty() || options_.deletes != DeleteMode::kPosition || snapshot == nullptr || truncates_) return;
  if (merges() && !has_tail()) return;
  const PendingChanges& changes = PlainChanges();
  if (!replaced_ || replaced_->snapshot_id != snapshot->id) {
    replaced_ = std::make_shared<const ReplacedRows>(snapshot->id);
    resolved_count_ = 0;
  }
  if (resolved_count_ == changes.size()) return;
  const TableMetadata next = NextMetadata();
  const Type key = KeyNamed(next, key_);
  const PendingChanges unresolved = changes.From(resolved_count_);
  if (const FoldedChanges folded = unresolved.Fold(key, key); !folded.replacing_values.empty()) {
    const auto replaced = std::make_shared<ReplacedRows>(*replaced_);
    Deleter(next).AddPositionsOf(folded.keys, replaced->positions);
    replaced_ = replaced;
  }
  resolved_count_ = changes.size();
}

void TableWriter::BuildKeyIndex() {
  if (key_.empty() || options_.deletes != DeleteMode::kPosition || table_.current_snapshot() == nullptr) return;
  Deleter(table_.metadata()).index().Find(CurrentTasks(table_), {});
}

void TableWriter::CreateEmpty() {
  if (table_.exists()) return;
  table::Commit(table_,
                [&] { return table_.exists() ? std::nullopt : std::optional(Change{.metadata = NextMetadata()}); });
}

// Such a catalog also chooses where files go.
void TableWriter::CreateIfCatalogMust() {
  if (!table_.exists() && table_.environment().catalog.NewTableLocation(table_.name()).empty()) CreateEmpty();
}

void TableWriter::CommitTogether(const std::vector<Move>& moves) {
  std::vector<Proposal> proposals;
  for (const Move& move : moves) {
    TableWriter& writer = *move.writer;
    writer.staged_ms_ = writer.load_ ? writer.load_->staged_ms : writer.table_.environment().clock.NowMs();
    writer.CreateIfCatalogMust();
    if (writer.load_ && !writer.pending_.empty()) writer.CreateEmpty();  // The key index needs the table.
    // A row to remove may be among those that are added, which only rounds can see.
    const bool removes_rows =
        writer.key_.empty() && std::ranges::any_of(writer.pending_.batches(),
                                                   [](const ChangesPtr& batch) { return batch->old_keys != nullptr; });
    if (removes_rows || !writer.spilled_.empty()) writer.Spill();
    proposals.emplace_back(&writer.table_, [&] {
      try {
        Change change = writer.Prepare();
        change.advances = move.advances;
        return change;
      } catch (const LostValue&) {
        writer.staged_ = {};                           // More changes may come before the next attempt.
        RequireUnmoved(writer.table_, move.advances);  // A stale writer's records need not fit the table's rows.
        throw;
      }
    });
  }
  table::Commit(proposals);
  for (const Move& move : moves) {
    TableWriter& writer = *move.writer;
    writer.ClearPending();
    const Staged staged = std::exchange(writer.staged_, {});
    if (writer.options_.deletes == DeleteMode::kPosition) writer.Index(staged, writer.table_.metadata());
  }
}

void TableWriter::ClearPending() {
  truncates_ = false;
  drops_.clear();
  new_names_.clear();
  load_.reset();
  spilled_.clear();
  pending_ = {};
  StartNewTail();
}

TableMetadata TableWriter::NextMetadata() const {
  TableMetadata table = table_.exists() ? table_.metadata() : Draft();
  const auto is_of_load = [&](const Schema& schema) {
    const Schema& loaded = load_->written_for.schema();
    return schema.row == loaded.row && schema.identifier_ids == loaded.identifier_ids;
  };
  // Files that a branch has held have their schema in the table already, perhaps with fields that main lacks.
  if (const auto found = load_ ? std::ranges::find_if(table.schemas, is_of_load) : table.schemas.end();
      found != table.schemas.end()) {
    table.current_schema_id = found->id;
  } else if (options_.owns_schema || table_.exists()) {
    CurrentSchema().ApplyTo(table);
  }
  if (options_.owns_schema) table.properties.erase(kKeyProperty);
  if (annotate_) annotate_(table.properties);
  if (!key_.empty() && table.schema().identifier_ids.empty()) SetKeyProperty(table, key_);
  return table;
}

Change TableWriter::Prepare() {
  Change change{.metadata = NextMetadata(), .summary = options_.summary, .staged_ms = staged_ms_};
  if (truncates_) {
    const LiveFiles files = ListFiles(table_, table_.current_snapshot());
    for (const FilePtr& file : files.data) change.removed.insert(file->identity());
    for (const FilePtr& file : files.deletes) change.removed.insert(file->identity());
  }
  if (commit_edit_) commit_edit_(change.metadata);
  is_deleting_ = false;
  if (load_) AddLoadedFiles(change);
  StageAll(change);
  if (is_deleting_) DeleterFor(change).Finish(change);
  return change;
}

void TableWriter::AddLoadedFiles(Change& change) {
  if (LayoutOf(load_->written_for) != LayoutOf(change.metadata))
    throw Error(fmt::format("another process has changed the layout of {} while its rows were being written",
                            table_.name().ToString()),
                "Run the command again.", ErrorKind::kOvertaken);
  for (const FileTask& task : load_->tasks) {
    change.added.emplace_back(*task.file).first_row_id.reset();
    for (const FilePtr& deletes : task.position_deletes) change.added.push_back(*deletes);
  }
  if (has_stored_rows() && (load_->replaces_keys || !load_->deleted_keys.empty())) DeleterFor(change);
}

void TableWriter::Stage(const PendingChanges& changes, Staged& staged, Change& change) {
  if (const Json layout = LayoutOf(change.metadata); layout != staged.layout) {
    staged.layout = layout;
    staged.given =
        std::make_shared<FoldedChanges>(changes.Fold(change.metadata.schema().row, KeyNamed(change.metadata, key_)));
    staged.folded.reset();
  }
  // The rows that they are completed from may have changed since the last attempt.
  const FoldedPtr written = std::exchange(staged.folded, Complete(staged.given, change));
  if (written != staged.folded && !(written && written->rows.Whole()->Equals(*staged.folded->rows.Whole())))
    staged.row_ids.reset();
  if (std::vector<int64_t> row_ids = DeleteOldRows(*staged.folded, change); row_ids != staged.row_ids) {
    staged.row_ids = std::move(row_ids);
    WriteRows(change.metadata, staged);
  }
  for (const WrittenFile& one : staged.files) change.added.push_back(one.file);
}

// Spilled changes are staged in rounds that each fit in memory. A round finds earlier rounds' rows like the table's.
void TableWriter::StageAll(Change& change) {
  const ErasedRows& erased = DropErased(change.metadata);
  if (spilled_.empty() && (!merges() || pending_.empty())) return Stage(pending_, staged_, change);
  if (spilled_.empty()) {
    const int64_t tail_id = tail_id_;
    MergedChanges& merged = MergePending(change.metadata, has_old_rows() ? &DeleterFor(change) : nullptr);
    if (tail_id_ != tail_id) staged_.layout = nullptr;  // The changes have been merged anew, and must be folded again.
    merged.CommitTombstones();
    return Stage(merged.changes(), staged_, change);
  }
  RowDeleter& deleter = DeleterFor(change);
  for (const SpilledChanges& spilled : spilled_) {
    PendingChanges changes = spilled.Read();
    if (std::optional<PendingChanges> rest = erased.Without(changes)) changes = *std::move(rest);
    if (changes.empty()) continue;
    if (merges()) {
      MergedChanges merged(table_, change.metadata, source_key_, options_.merge, tombstones_);
      merged.CatchUp(changes, &deleter);
      merged.CommitTombstones();
      changes = merged.changes();
    }
    Staged round;
    Stage(changes, round, change);
    for (const WrittenFile& one : round.files) {
      change.transient.insert(one.file.path);
      deleter.Include({std::make_shared<const DataFile>(one.file)});
    }
    Index(round, change.metadata);
    const BatchPtr& removed = round.folded->key_values;
    if (key_.empty() && removed && !deleter.DeleteOneEach(KeysOf(removed->columns())))
      throw LostValue(Error("a row that was deleted is not in the table"), changes.batches().back()->stream, 0);
  }
}

TableWriter::FoldedPtr TableWriter::Complete(const FoldedPtr& given, const Change& change) {
  FillContext context{change.metadata.schema().row, KeyNamed(change.metadata, key_)};
  if (options_.is_partial) context.foreign = ColumnsLackedBy(row_, context.row);
  if (!context.IsNeededFor(*given)) return given;
  context.read = [&](std::span<const Key> keys, const Type& columns) -> StoredRows {
    return has_old_rows() ? DeleterFor(change).Read(keys, columns) : StoredRows::None(keys.size(), columns);
  };
  return std::make_shared<FoldedChanges>(FillIn(*given, context));
}

// Returns the row id that each key had, or none if no key had one.
std::vector<int64_t> TableWriter::DeleteOldRows(const FoldedChanges& folded, Change& change) {
  if (folded.keys.empty() || !has_old_rows()) return {};
  // Equality deletes do not reach the rows of their own commit.
  if (options_.deletes == DeleteMode::kEquality && spilled_.empty() && !load_) {
    AddEqualityDeletes(table_.environment(), KeyNamed(change.metadata, key_), folded, change);
    return {};
  }
  std::vector<int64_t> row_ids = DeleterFor(change).Delete(folded.keys);
  if (std::ranges::count(row_ids, kInheritedRowId) == std::ssize(row_ids)) row_ids.clear();
  return row_ids;
}

void TableWriter::WriteRows(const TableMetadata& table, Staged& staged) const {
  for (const WrittenFile& outdated : staged.files) table_.environment().store.Delete(outdated.file.path);
  Type row = table.schema().row;
  Batches rows = staged.folded->rows;
  if (staged.row_ids && !staged.row_ids->empty()) {
    row.fields.push_back(RowIdField());
    rows = WithRowIds(*staged.folded, *staged.row_ids);
  }
  staged.files = WritePartitioned(table_.environment(), table, row, rows, staged.folded->surviving_rows);
}

void TableWriter::Index(const Staged& staged, const TableMetadata& table) {
  if (staged.files.empty() || key_.empty()) return;
  const FoldedChanges& folded = *staged.folded;
  std::vector<std::string> files;
  std::vector<std::pair<uint32_t, uint32_t>> place_of_row(folded.rows.size());
  for (const auto& [file, rows] : staged.files) {
    for (uint32_t position = 0; position < rows.size(); ++position)
      place_of_row[rows[position]] = {files.size(), position};
    files.push_back(file.path);
  }
  const bool kept_ids = staged.row_ids && !staged.row_ids->empty();
  Deleter(table).index().Add(std::move(files), [&](KeyRun& run) {
    for (size_t key = 0; key < folded.keys.size(); ++key) {
      if (folded.row_of_key[key] == ChangeBatch::kNone) continue;
      const auto [file, position] = place_of_row[folded.row_of_key[key]];
      run.Add({folded.keys[key], kept_ids ? (*staged.row_ids)[key] : kInheritedRowId, file, position});
    }
  });
}

RowDeleter& TableWriter::Deleter(const TableMetadata& table) {
  const Type key = key_.empty() ? table.schema().row : KeyNamed(table, key_);
  return deleter_ && deleter_->index().key() == key ? *deleter_ : deleter_.emplace(table_, key);
}

RowDeleter& TableWriter::DeleterFor(const Change& change) {
  RowDeleter& deleter = Deleter(change.metadata);
  if (std::exchange(is_deleting_, true)) return deleter;
  deleter.Begin(truncates_ ? std::vector<FileTask>() : CurrentTasks(table_));
  if (!load_) return deleter;
  if (has_stored_rows()) deleter.Delete(load_->deleted_keys);
  if (has_stored_rows() && load_->replaces_keys) deleter.DeleteKeysOf(load_->tasks);
  for (const FileTask& task : load_->tasks) deleter.Include(task);
  return deleter;
}

}  // namespace meltrun::table
