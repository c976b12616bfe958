#include "ingest/postgres/mirrored_table.h"

#include "iceberg/evolution.h"
#include "ingest/postgres/copy.h"
#include "ingest/postgres/upgrade.h"
#include "ingest/state.h"

namespace meltrun::ingest::postgres {

MirroredTable::MirroredTable(Sink& sink, Pairing pairing, std::string pipeline, std::string stream)
    : sink_(sink), pairing_(std::move(pairing)), pipeline_(std::move(pipeline)), stream_(std::move(stream)) {
  RequireOwnTable();
  const Position position = stored().value_or(Position());
  start_ = position.moment.lsn;
  last_ = position.last;
  LoadNotes();
  Reshape();
}

void MirroredTable::LoadNotes() {
  if (!table().exists()) return;
  const iceberg::TableMetadata& metadata = table().metadata();
  const std::optional<MirrorNotes> notes = MirrorNotes::In(metadata.properties);
  notes_ = notes.value_or(MirrorNotes());
  has_changes_ = !notes || notes_.omits_children != pairing_.omits_children;
  for (const auto& [name, ends] : notes_.key_ends) states_[name].ends = ends;
  if (is_resnapshot_ordered()) {
    notes_.numbers_as_text.clear();
  } else {
    notes_.numbers_as_text = NumbersStoredAsText(table(), pairing_);
    KeepNumberTypes(pairing_, metadata.schema().row, notes_.numbers_as_text);
  }
}

std::optional<Position> MirroredTable::stored() const {
  const Json& position = sink_.bookmarks().Stored(stream_);
  return position.is_null() ? std::nullopt : std::optional(Position::FromJson(position));
}

bool MirroredTable::is_resnapshot_ordered() const {
  return PipelineState::In(sink_.table(), pipeline_).value_or(PipelineState()).needs_copy;
}

// A copy replaces all of its rows.
void MirroredTable::RequireOwnTable() const {
  const table::Table& table = sink_.table();
  if (!table.exists() || is_resnapshot_ordered()) return;
  const std::string name = table.name().ToString();
  for (const std::string& other : PipelineState::AllIn(table.metadata().properties) | std::views::keys) {
    if (other != pipeline_ && !stored())
      throw Error(fmt::format("{} is written by the pipeline {}", name, other),
                  fmt::format("Use another --table, or --name '{}'.", other));
  }
  const std::optional<Shape> before = Shape::In(table.metadata().properties);
  const bool is_same = before && before->database == shape().database && before->ToString() == shape().ToString();
  if (!is_same && table.current_snapshot() != nullptr) {
    throw Error(
        fmt::format("{} has rows that are not from {} in the database {}", name, shape().ToString(), shape().database),
        fmt::format("Use another --table, or make room with: meltrun table drop {}", name));
  }
}

std::optional<std::string> MirroredTable::WhyCopy(Database& database, const LogHistory& history) {
  const std::optional<Shape> before = table().exists() ? Shape::In(table().metadata().properties) : std::nullopt;
  if (is_resnapshot_ordered()) return "that was asked for";
  if (!before || table().current_snapshot() == nullptr) return "";
  const std::optional<Position> position = stored();
  if (!position) return "it has no place in the stream";
  if (!history.Contains(*position)) return "the source switched to another timeline before the table's position";
  if (!std::ranges::is_permutation(table::KeyColumns(table().metadata()), before->key))
    return "the mirror has another key";
  NoteLostColumns(*before);
  has_changes_ |= before->columns != shape().columns;
  if (auto reason = WhyChanged(*before, table().metadata().schema().row, pairing_, database)) return reason;
  if (MirrorNotes::In(table().metadata().properties)) return std::nullopt;
  return WhyUpgradeCopies(table(), pairing_);
}

std::optional<std::string> MirroredTable::WhyChanged(const Shape& before, const iceberg::Type& had, const Pairing& now,
                                                     Database& database) {
  const auto is_empty = [&](Oid partition) {
    found_empty_at_[partition] = database.Now().lsn;
    return database.IsEmpty(partition);
  };
  if (auto reason = WhyRowsMayDiffer(before, now.shape, is_empty)) return reason;
  for (const iceberg::Field& field : now.row.fields) {
    const iceberg::Field* old = had.Child(field.name);
    const bool is_new = before.ColumnNamed(field.name) == nullptr;
    if (is_new ? old != nullptr || lost_columns_.contains(field.name) : old == nullptr)
      return fmt::format("the mirror lacks the values of column {}", field.name);
    // The labels within an array's text are not checked one by one.
    const Shape::Column& column = *now.shape.ColumnNamed(field.name);
    if (column.dimensions > 0 && !field.type.is_nested() &&
        column.parts != (is_new ? std::vector<std::string>() : before.ColumnNamed(field.name)->parts))
      return fmt::format("column {} has new labels", field.name);
    if (old != nullptr && !CanWiden(old->type, field.type))
      return fmt::format("column {} changes from {} to {}", field.name, ToString(old->type), ToString(field.type));
  }
  // Dropping such a column from the schema would leave its values in the files.
  for (const iceberg::Field& field : had.fields) {
    if (now.row.Child(field.name) == nullptr && now.shape.ColumnNamed(field.name) != nullptr)
      return fmt::format("column {} is no longer selected", field.name);
  }
  return std::nullopt;
}

void MirroredTable::NoteLostColumns(const Shape& before) {
  for (const Shape::Column& column : before.columns) {
    if (shape().ColumnNamed(column.name) == nullptr)
      has_lost_columns_ |= lost_columns_.emplace(column.name, column.number).second;
  }
}

void MirroredTable::Reshape() {
  std::erase_if(notes_.numbers_as_text,
                [&](const std::string& name) { return !pairing_.scaled_columns.contains(name); });
  notes_.omits_children = pairing_.omits_children;
  DescribeColumns(shape(), pairing_.row, states_);
  sink_.Dictate(pairing_.row, shape().key, [this](Properties& properties) {
    MirrorNotes notes = notes_;
    notes.key_ends.clear();
    for (const auto& [name, state] : states_) {
      if (state.ends != 0) notes.key_ends[name] = state.ends;
    }
    shape().Store(properties);
    notes.Store(properties);
    if (is_copied_) PipelineState::Edit(properties, pipeline_, [](PipelineState& state) { state.needs_copy = false; });
  });
  changes_ = std::make_unique<ChangeWriter>(pairing_.row, shape().key, states_);
  if (relation_) changes_->Follow(*relation_);
}

void MirroredTable::CopyFrom(Database& database, Lsn lsn, const std::function<void(int64_t rows)>& on_rows) {
  if (!table().exists())
    At("--partition-by for " + shape().ToString(),
       [&] { iceberg::ParsePartitionSpec(sink_.route().write.new_table.partition_by, pairing_.row); });
  At(shape().ToString(), [&] { FitScales(pairing_, database); });
  for (ColumnState& state : states_ | std::views::values) state.ends = 0;
  Reshape();
  Copy copy(database, shape(), pairing_.row, states_);
  sink_.writer().Replace([&] {
    BatchPtr batch = copy.Next();
    on_rows(batch ? batch->num_rows() : 0);
    return batch;
  });
  for (ColumnState& state : states_ | std::views::values) state.labels.clear();
  start_ = lsn;
  last_ = {lsn};
  is_copied_ = has_changes_ = true;
  lost_columns_.clear();
  found_empty_at_.clear();
  for (const std::string& key : sink_.bookmarks().latest() | std::views::keys) {
    if (key != stream_) sink_.bookmarks().Reach(key, Json());
  }
}

void MirroredTable::Adopt(const Pairing& surveyed, Database& database) {
  if (surveyed.shape == shape()) return;
  Pairing now = surveyed;
  KeepNumberTypes(now, pairing_.row, notes_.numbers_as_text);
  if (const auto reason = WhyChanged(shape(), pairing_.row, now, database)) throw Doubt(table().name(), *reason);
  Flush();
  NoteLostColumns(std::exchange(pairing_, now).shape);
  has_changes_ = true;
  Reshape();
}

void MirroredTable::Remember(const RestrictedTables& restricted) {
  if (restricted == notes_.restricted) return;
  notes_.restricted = restricted;
  has_changes_ = true;
}

// 0 if the table is not known to have had such a column.
int MirroredTable::NumberOf(const std::string& column) const {
  if (const Shape::Column* present = shape().ColumnNamed(column)) return present->number;
  const auto lost = lost_columns_.find(column);
  return lost == lost_columns_.end() ? 0 : lost->second;
}

bool MirroredTable::Knows(const Relation& relation) const {
  return std::ranges::all_of(relation.columns,
                             [&](const Relation::Column& column) { return NumberOf(column.name) != 0; });
}

// The stream has only the columns' names, in the order of their numbers. Unless names were swapped, it therefore has
// the table's present columns in order, with dropped ones between them, and lacks only those that were added later.
void MirroredTable::RequireSameColumns(const Relation& relation) {
  auto expected = shape().columns.begin();
  int previous = 0;
  for (const Relation::Column& column : relation.columns) {
    const int number = NumberOf(column.name);
    const bool has_expected = expected != shape().columns.end();
    if (number <= previous || (has_expected && number > expected->number))
      throw Doubt(table().name(), "it had other columns for a while");
    if (has_expected && number == expected->number) ++expected;
    previous = number;
  }
}

// Rows that the stream brings for such a partition may have been deleted unseen, while it was detached.
void MirroredTable::RequireAttachedBefore(Oid partition, Lsn commit_lsn) {
  const auto found = found_empty_at_.find(partition);
  if (found != found_empty_at_.end() && commit_lsn < found->second)
    throw Doubt(table().name(), "a partition had rows before it was attached");
}

void MirroredTable::Follow(const Relation& relation) {
  RequireSameColumns(relation);
  for (const std::string& name : shape().key) {
    const auto column = std::ranges::find(relation.columns, name, &Relation::Column::name);
    // A partitioned table's changes go by the identities of its partitions.
    if (column == relation.columns.end() || (!column->identifies && shape().sends_changes && shape().file != 0))
      throw Doubt(table().name(), "it had another key for a while");
  }
  changes_->Follow(relation_.emplace(relation));
}

void MirroredTable::Apply(const RowChange& change, Lsn commit_lsn) {
  try {
    changes_->Add(change);
  } catch (const UnfitValue& error) {
    Doubt doubt(table().name(), error.what());
    doubt.good_until = commit_lsn;
    for (const auto& [name, state] : states_) {
      if (state.wanted_scale) doubt.wanted_scales[name] = *state.wanted_scale;
    }
    throw Doubt(doubt);
  } catch (const Error& error) {
    throw Doubt(table().name(), error.what());
  }
  has_changes_ = true;
  if (changes_->bytes() >= std::min(table().environment().memory_bytes / 64, kMiB)) Flush();
}

void MirroredTable::Truncate() {
  changes_->Finish();
  table::ChangeBatch nothing = changes_->Finish();
  nothing.truncates = has_changes_ = true;
  sink_.writer().Add(std::move(nothing));
}

void MirroredTable::Flush() {
  if (changes_->bytes() == 0) return;
  table::ChangeBatch batch = changes_->Finish();
  batch.stream = table().name().ToString();  // So that a LostValue names it.
  sink_.writer().Add(std::move(batch));
}

void MirroredTable::Spill() {
  Flush();
  sink_.writer().Spill();
}

// A label may have been added, used and renamed between two looks at the catalog.
void MirroredTable::RequireKnownLabels() {
  for (auto& [name, state] : states_) {
    const Shape::Column* column = shape().ColumnNamed(name);
    for (const std::string& label : state.labels) {
      if (column != nullptr && !column->HasLabel(label))
        throw Doubt(table().name(), fmt::format("a label of column {} was renamed", name));
    }
    state.labels.clear();
  }
}

table::TableWriter::Move MirroredTable::MoveTo(Position reached) {
  RequireKnownLabels();
  Flush();
  if (reached.moment.lsn >= start_) {
    if (reached.last.commit_lsn < last_.commit_lsn) reached.last = last_;
    sink_.bookmarks().Reach(stream_, reached.ToJson());
  }
  return {&sink_.writer(), sink_.bookmarks().Advances()};
}

void MirroredTable::NoteCommitted() {
  sink_.bookmarks().NoteCommitted();
  is_copied_ = has_changes_ = false;
}

}  // namespace meltrun::ingest::postgres
