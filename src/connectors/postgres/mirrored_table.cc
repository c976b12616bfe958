#include "connectors/postgres/mirrored_table.h"

#include "base/hash.h"
#include "base/text.h"
#include "connectors/postgres/copy.h"
#include "connectors/postgres/upgrade.h"
#include "iceberg/evolution.h"
#include "pipeline/state.h"

namespace meltrun::ingest::postgres {

namespace {

// A hash of all that decides which rows of the source table pass the route's filters. Empty if all rows do.
std::string FilterHashOf(const TransformOptions& transforms, const TableMapping& mapping) {
  if (!transforms.filters_rows()) return "";
  std::vector<std::string> names = transforms.FilterColumns();
  if (transforms.sample_rate < 1 && transforms.sample_by.empty() && mapping.definition.key.empty())
    names.append_range(mapping.InputFor(transforms).row.ChildNames());
  Json facts = {transforms.where, transforms.sample_rate, transforms.sample_by};
  for (const TableDefinition::Column& column : mapping.definition.columns) {
    if (FindNamed(names, column.name) != names.end()) facts.push_back(column.number);
  }
  return fmt::format("{:08x}", Crc32(facts.dump()));
}

}  // namespace

MirroredTable::MirroredTable(FeedContext& context, Destination& destination, TableMapping mapping, std::string stream)
    : context_(context), destination_(destination), mapping_(std::move(mapping)), stream_(std::move(stream)) {
  RequireOwnTable();
  const MirrorPosition position = stored().value_or(MirrorPosition());
  start_ = position.wal.lsn;
  last_ = position.last;
  LoadNotes();
  SetSchema();
}

void MirroredTable::LoadNotes() {
  if (!table().exists()) return;
  const iceberg::TableMetadata& metadata = table().metadata();
  const std::optional<MirrorNotes> notes = MirrorNotes::In(metadata.properties);
  notes_ = notes.value_or(MirrorNotes());
  if (!notes || notes_.omits_children != mapping_.omits_children) destination_.MarkChanged();
  for (const auto& [name, ends] : notes_.key_ends) states_[name].ends = ends;
  if (is_resnapshot_requested()) {
    notes_.numbers_as_text.clear();
  } else {
    notes_.numbers_as_text = NumbersStoredAsText(table(), mapping_);
    KeepNumberTypes(mapping_, metadata.schema().row, notes_.numbers_as_text);
  }
}

std::optional<MirrorPosition> MirroredTable::stored() const {
  const Json& position = destination_.StoredPosition(stream_);
  return position.is_null() ? std::nullopt : std::optional(MirrorPosition::FromJson(position));
}

bool MirroredTable::is_resnapshot_requested() const {
  return PipelineState::In(destination_.table(), pipeline()).value_or(PipelineState()).needs_copy;
}

// A copy would replace all of the table's rows, so they must be this pipeline's.
void MirroredTable::RequireOwnTable() const {
  const table::Table& table = destination_.table();
  if (!table.exists() || is_resnapshot_requested()) return;
  const std::string name = table.name().ToString();
  for (const std::string& other : PipelineState::AllIn(table.metadata().properties) | std::views::keys) {
    if (other != pipeline() && !stored())
      throw Error(fmt::format("{} is written by the pipeline {}", name, other),
                  fmt::format("Use another --table, or --name '{}'.", other));
  }
  const std::optional<TableDefinition> before = TableDefinition::In(table.metadata().properties);
  const bool is_same =
      before && before->database == definition().database && before->ToString() == definition().ToString();
  if (!is_same && table.current_snapshot() != nullptr) {
    throw Error(fmt::format("{} has rows that are not from {} in the database {}", name, definition().ToString(),
                            definition().database),
                fmt::format("Use another --table, or make room with: meltrun table drop {}", name));
  }
}

std::optional<std::string> MirroredTable::WhyCopy(Database& database, const LogHistory& history) {
  const std::optional<TableDefinition> before =
      table().exists() ? TableDefinition::In(table().metadata().properties) : std::nullopt;
  if (is_resnapshot_requested()) return "that was asked for";
  if (!before || table().current_snapshot() == nullptr) return "";
  const std::optional<MirrorPosition> position = stored();
  if (!position) return "it has no place in the stream";
  if (!history.Contains(*position)) return "the source switched to another timeline before the table's position";
  if (!std::ranges::is_permutation(table::KeyColumns(table().metadata()), before->key))
    return "the mirror has another key";
  NoteLostColumns(*before);
  if (before->columns != definition().columns) destination_.MarkChanged();
  if (auto reason = WhyChanged(*before, table().metadata().schema().row, mapping_, database)) return reason;
  if (MirrorNotes::In(table().metadata().properties)) return std::nullopt;
  return WhyUpgradeCopies(table(), mapping_);
}

std::optional<std::string> MirroredTable::WhyChanged(const TableDefinition& before, const iceberg::Type& had,
                                                     const TableMapping& now, Database& database) {
  const auto is_empty = [&](Oid partition) {
    found_empty_at_[partition] = database.Now().lsn;
    return database.IsEmpty(partition);
  };
  if (auto reason = WhyRowsMayDiffer(before, now.definition, is_empty)) return reason;
  if (FilterHashOf(transforms(), now) != notes_.filter) return "its --where or --sample now chooses other rows";
  for (const iceberg::Field& field : now.row.fields) {
    const iceberg::Field* old = had.Child(field.name);
    const bool is_new = before.ColumnNamed(field.name) == nullptr;
    if (is_new ? old != nullptr || lost_columns_.contains(field.name) : old == nullptr)
      return fmt::format("the mirror lacks the values of column {}", field.name);
    // The labels within an array's text are not checked one by one.
    const TableDefinition::Column& column = *now.definition.ColumnNamed(field.name);
    if (column.dimensions > 0 && !field.type.is_nested() &&
        column.parts != (is_new ? std::vector<std::string>() : before.ColumnNamed(field.name)->parts))
      return fmt::format("column {} has new labels", field.name);
    if (old != nullptr && !CanWiden(old->type, field.type))
      return fmt::format("column {} changes from {} to {}", field.name, ToString(old->type), ToString(field.type));
  }
  // Dropping such a column from the schema would leave its values in the files.
  for (const iceberg::Field& field : had.fields) {
    if (now.row.Child(field.name) == nullptr && now.definition.ColumnNamed(field.name) != nullptr)
      return fmt::format("column {} is no longer selected", field.name);
  }
  return std::nullopt;
}

void MirroredTable::NoteLostColumns(const TableDefinition& before) {
  for (const TableDefinition::Column& column : before.columns) {
    if (definition().ColumnNamed(column.name) == nullptr)
      has_lost_columns_ |= lost_columns_.emplace(column.name, column.number).second;
  }
}

void MirroredTable::SetSchema() {
  std::erase_if(notes_.numbers_as_text,
                [&](const std::string& name) { return !mapping_.scaled_columns.contains(name); });
  notes_.omits_children = mapping_.omits_children;
  const RowSchema input = mapping_.InputFor(transforms());
  DescribeColumns(definition(), input.row, states_);
  destination_.SetSchema({transforms(), input}, [this](Properties& properties) {
    MirrorNotes notes = notes_;
    notes.key_ends.clear();
    for (const auto& [name, state] : states_) {
      if (state.ends != 0) notes.key_ends[name] = state.ends;
    }
    definition().Store(properties);
    notes.Store(properties);
    if (has_uncommitted_copy_ && PipelineState::AllIn(properties).contains(pipeline()))
      PipelineState::Edit(properties, pipeline(), [](PipelineState& state) { state.needs_copy = false; });
  });
  changes_ = std::make_unique<ChangeWriter>(input.row, input.key, states_);
  if (relation_) changes_->SetRelation(*relation_);
}

void MirroredTable::CopyFrom(Database& database, Lsn lsn, const std::function<void()>& on_batch) {
  if (!table().exists())
    At("--partition-by for " + definition().ToString(),
       [&] { iceberg::ParsePartitionSpec(destination_.route().write.new_table.partition_by, mapping_.row); });
  At(definition().ToString(), [&] { FitScales(mapping_, database); });
  for (ColumnState& state : states_ | std::views::values) state.ends = 0;
  notes_.filter = FilterHashOf(transforms(), mapping_);
  SetSchema();
  TableCopy copy(database, definition(), mapping_.InputFor(transforms()).row, states_);
  context_.pending.filtered += destination_.Replace([&] {
    BatchPtr batch = copy.Next();
    context_.pending.records += batch ? batch->num_rows() : 0;
    on_batch();
    return batch;
  });
  for (ColumnState& state : states_ | std::views::values) state.labels.clear();
  start_ = lsn;
  last_ = {lsn};
  has_uncommitted_copy_ = true;
  lost_columns_.clear();
  found_empty_at_.clear();
  for (const std::string& key : destination_.positions().latest() | std::views::keys) {
    if (key != stream_) destination_.positions().Advance(key, Json());
  }
}

MaybeRecopy MirroredTable::Adopt(const TableMapping& surveyed, Database& database) {
  if (surveyed.definition == definition()) return std::nullopt;
  TableMapping now = surveyed;
  KeepNumberTypes(now, mapping_.row, notes_.numbers_as_text);
  if (const auto reason = WhyChanged(definition(), mapping_.row, now, database)) return NeedsRecopy{*reason};
  Flush();
  NoteLostColumns(std::exchange(mapping_, now).definition);
  destination_.MarkChanged();
  SetSchema();
  return std::nullopt;
}

void MirroredTable::Remember(const RestrictedTables& restricted) {
  if (restricted == notes_.restricted) return;
  notes_.restricted = restricted;
  destination_.MarkChanged();
}

// 0 if the table is not known to have had such a column.
int MirroredTable::NumberOf(const std::string& column) const {
  if (const TableDefinition::Column* present = definition().ColumnNamed(column)) return present->number;
  const auto lost = lost_columns_.find(column);
  return lost == lost_columns_.end() ? 0 : lost->second;
}

bool MirroredTable::Knows(const Relation& relation) const {
  return std::ranges::all_of(relation.columns,
                             [&](const Relation::Column& column) { return NumberOf(column.name) != 0; });
}

// The stream has only the columns' names, in the order of their numbers. Unless names were swapped, it therefore has
// the table's present columns in order, with dropped ones between them, and lacks only those that were added later.
bool MirroredTable::HasSameColumns(const Relation& relation) const {
  auto expected = definition().columns.begin();
  int previous = 0;
  for (const Relation::Column& column : relation.columns) {
    const int number = NumberOf(column.name);
    const bool has_expected = expected != definition().columns.end();
    if (number <= previous || (has_expected && number > expected->number)) return false;
    if (has_expected && number == expected->number) ++expected;
    previous = number;
  }
  return true;
}

MaybeRecopy MirroredTable::SetRelation(const Relation& relation) {
  if (!HasSameColumns(relation)) return NeedsRecopy{"it had other columns for a while"};
  for (const std::string& name : definition().key) {
    const auto column = std::ranges::find(relation.columns, name, &Relation::Column::name);
    // A partitioned table's changes go by the identities of its partitions.
    if (column == relation.columns.end() ||
        (!column->identifies && definition().sends_changes && definition().file != 0))
      return NeedsRecopy{"it had another key for a while"};
  }
  changes_->SetRelation(relation_.emplace(relation));
  return std::nullopt;
}

MaybeRecopy MirroredTable::Apply(const RowChange& change, Oid leaf, Lsn commit_lsn) {
  // The rows that the stream brings for such a partition may have been deleted unseen, while it was detached.
  if (const auto found = found_empty_at_.find(leaf); found != found_empty_at_.end() && commit_lsn < found->second)
    return NeedsRecopy{"a partition had rows before it was attached"};
  try {
    changes_->Add(change);
  } catch (const UnfitValue& error) {
    NeedsRecopy recopy{error.what(), commit_lsn};
    for (const auto& [name, state] : states_) {
      if (state.wanted_scale) recopy.wanted_scales[name] = *state.wanted_scale;
    }
    return recopy;
  } catch (const Error& error) {
    return NeedsRecopy{error.what()};
  }
  const auto is_unchanged = [&](const std::string& name) { return changes_->LeavesUnchanged(name); };
  if (transforms().filters_rows() && std::ranges::any_of(filter_columns_, is_unchanged)) return LacksRow();
  destination_.MarkChanged();
  if (changes_->bytes() >= std::min(context_.environment.memory_bytes / 64, kMiB)) Flush();
  return std::nullopt;
}

NeedsRecopy MirroredTable::LacksRow() const {
  if (!transforms().filters_rows()) return {"the mirror lacks a row that has changed"};
  return {.reason = fmt::format("an update has left out a large value that the filter, or a row that enters it, needs. "
                                "To avoid that, run ALTER TABLE {} REPLICA IDENTITY FULL;",
                                definition().Quoted()),
          .is_due_to_filter = true};
}

void MirroredTable::Truncate() {
  changes_->Finish();
  table::ChangeBatch nothing = changes_->Finish();
  nothing.truncates = true;
  destination_.Add(std::move(nothing));
}

void MirroredTable::Flush() {
  if (changes_->bytes() == 0) return;
  table::ChangeBatch batch = changes_->Finish();
  batch.stream = destination_.name().ToString();  // So that a LostValue names the table.
  context_.pending.filtered += destination_.Add(std::move(batch));
}

// A label may have been added, used and renamed between two readings of the catalog.
MaybeRecopy MirroredTable::CheckLabels() {
  for (auto& [name, state] : states_) {
    const TableDefinition::Column* column = definition().ColumnNamed(name);
    for (const std::string& label : std::exchange(state.labels, {})) {
      if (column != nullptr && !column->HasLabel(label))
        return NeedsRecopy{fmt::format("a label of column {} was renamed", name)};
    }
  }
  return std::nullopt;
}

table::Positions MirroredTable::PositionsAt(MirrorPosition reached) const {
  if (reached.wal.lsn < start_) return {};
  if (reached.last.commit_lsn < last_.commit_lsn) reached.last = last_;
  return {{stream_, reached.ToJson()}};
}

}  // namespace meltrun::ingest::postgres
