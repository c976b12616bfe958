#include "connectors/postgres/mirrored_table.h"

#include "base/redaction.h"
#include "connectors/mirror/stored_rows.h"
#include "connectors/postgres/numbers.h"
#include "connectors/postgres/upgrade.h"
#include "iceberg/evolution.h"
#include "transform/stored_transforms.h"

namespace meltrun::ingest::postgres {
namespace {

using TargetState = mirror::Target::State;

// The reason of a hold under which the table's rows are still right at its position.
constexpr const char* kIsRewritten = "a column's default is being written into its files";

}  // namespace

void RequireOwnTable(Destination& destination, const std::string& pipeline, const std::string& stream,
                     const TableDefinition& source) {
  const table::Table& table = destination.table();
  if (!table.exists() || PipelineState::In(table, pipeline).value_or(PipelineState()).needs_copy) return;
  const std::string name = table.name().ToString();
  const bool has_position = !destination.StoredPosition(stream).is_null();
  for (const std::string& other : PipelineState::AllIn(table.metadata().properties) | std::views::keys) {
    if (other != pipeline && !has_position)
      throw Error(fmt::format("{} is written by the pipeline {}", name, other),
                  fmt::format("Use another --table, or --name '{}'.", other));
  }
  const std::optional<TableDefinition> before = TableDefinition::In(table.metadata().properties);
  const bool is_same = before && before->database == source.database &&
                       (before->ToString() == source.ToString() || (has_position && before->oid == source.oid));
  if (!is_same && table.current_snapshot() != nullptr) {
    throw Error(
        fmt::format("{} has rows that are not from {} in the database {}", name, source.ToString(), source.database),
        fmt::format("Use another --table, or make room with: meltrun table drop {}", name));
  }
}

mirror::Position MirroredTable::Source::PositionOfCopy(Lsn lsn, const LastTransaction& last) const {
  Json stored = MirrorPosition{{lsn}, history.timeline(), last}.ToJson();
  stored["stream"] = stream;
  return {lsn, stored};
}

MirroredTable::MirroredTable(Source& source, mirror::Target& target, TableMapping mapping)
    : source_(source), target_(target), mapping_(std::move(mapping)) {
  if (!table().exists()) return;
  const iceberg::TableMetadata& metadata = table().metadata();
  LoadNotes(metadata.properties);
  notes_.numbers_as_text = NumbersStoredAsText(table(), mapping_);
  // A resnapshot chooses the types of numbers anew.
  TableMapping carried = mapping_;
  CarryOver(TableDefinition::In(metadata.properties).value_or(TableDefinition()), SourceRowOf(metadata), carried);
  if (state().needs_copy) {
    notes_.numbers_as_text.clear();
  } else {
    mapping_ = std::move(carried);
  }
}

PipelineState MirroredTable::state() const {
  return PipelineState::In(table(), source_.context.destinations.pipeline()).value_or(PipelineState());
}

std::optional<MirrorPosition> MirroredTable::stored() const {
  const Json& position = target_.destination().StoredPosition(source_.stream);
  return position.is_null() ? std::nullopt : std::optional(MirrorPosition::FromJson(position));
}

Lsn MirroredTable::committed_lsn() const {
  return stored()
      .and_then(std::bind_front(&LogHistory::Continuation, &source_.history))
      .value_or(MirrorPosition())
      .wal.lsn;
}

void MirroredTable::LoadNotes(const Properties& properties) {
  notes_ = MirrorNotes::In(properties).value_or(MirrorNotes());
  states_.clear();
  for (const auto& [name, ends] : notes_.key_ends) states_[name].ends = ends;
  columns_ = ColumnHistory(notes_.columns_from == INT64_MAX ? source_.database.Now().lsn : notes_.columns_from);
}

// Gives what is known about the columns their present names, and `now` the types of numbers that the mirror has.
// Returns `had`, which is the mirror's row type as of `before`, with the present names.
iceberg::Type MirroredTable::CarryOver(const TableDefinition& before, const iceberg::Type& had, TableMapping& now) {
  const table::Renames renames = RenamesBetween(before, now.definition);
  changes_.reset();  // It points into the states.
  states_ = table::WithNewNames(std::move(states_), renames);
  notes_.numbers_as_text = {std::from_range,
                            notes_.numbers_as_text | std::views::transform(std::bind_front(table::NameAfter, renames))};
  iceberg::Type renamed = WithNewNames(had, renames);
  KeepNumberTypes(now, renamed, notes_.numbers_as_text);
  return renamed;
}

// Takes the step from `before` to the present definition. Returns why that needs a copy, if it does.
std::optional<std::string> MirroredTable::Follow(const TableDefinition& before, const iceberg::Type& had) {
  Database& database = source_.database;
  const auto is_empty = [&](Oid partition) {
    found_empty_at_[partition] = database.Now().lsn;
    return database.IsEmpty(partition);
  };
  if (auto reason = WhyRowsMayDiffer(before, definition(), is_empty)) return reason;
  if (FilterHashOf(transforms(), mapping_) != notes_.filter)
    return transforms().computed.empty() && notes_.source_row.is_null()
               ? "its --where or --sample now chooses other rows"
               : "its --compute, --where or --sample has changed";
  if (before.columns != definition().columns) {
    notes_.columns_from = database.VisibleEnd();
    changed_ = std::max(changed_, notes_.columns_from - 1);
    if (!KeepsLayoutColumns()) return "a column is gone that the mirror is partitioned or sorted by";
    columns_.Note(before, definition(), notes_.columns_from);
  }
  try {
    Defaults();
  } catch (const UnfitValue&) {
    return "a new column's default does not fit its type";
  }
  return WhyColumnsNeedCopy(before, had, mapping_, columns_);
}

// Otherwise the commit that all tables share would fail.
bool MirroredTable::KeepsLayoutColumns() const try {
  if (!table().exists()) return true;
  iceberg::TableMetadata trial = table().metadata();
  const table::Renames renames =
      RenamesBetween(TableDefinition::In(trial.properties).value_or(TableDefinition()), definition());
  ConformSchema(trial, mapping_.OutputFor(transforms()), definition().key,
                table::NewNamesById(trial.schema().row, renames));
  return true;
} catch (const Error&) {
  return false;
}

InitialDefaults MirroredTable::Defaults() const {
  return {definition(), mapping_.row, columns_.ValuesOfOldRows(definition())};
}

std::optional<std::string> MirroredTable::WhyCopy(const std::optional<TableDefinition>& before,
                                                  const iceberg::Type& had, std::optional<Lsn> log_from) {
  const PipelineState own = state();
  if (!before || table().current_snapshot() == nullptr) return kIsNew;
  if (own.needs_copy) return "that was asked for";
  if (own.hold && own.hold->reason != kIsRewritten)
    return own.hold->kind == Hold::Kind::kCopying ? own.hold->reason : "it has been held";
  const std::optional<MirrorPosition> position = stored();
  if (!position) return "it has no place in the stream";
  const std::optional<MirrorPosition> start = source_.history.Continuation(*position);
  if (!start) return "the source switched to another timeline before the table's last change";
  if (start->timeline != source_.history.timeline() && (!log_from || start->wal.lsn < *log_from))
    return "the source has switched to another timeline, and its slot does not have the changes since";
  const std::vector<std::string> key = table::KeyColumns(table().metadata());
  if (!std::ranges::is_permutation(key, before->key) &&
      !std::ranges::is_permutation(key, transforms().merge.RowKey(before->key)))
    return "the mirror has another key";
  if (!ColumnsWithNewRules(table().metadata(), transforms()).fields.empty()) return "a --drop or --mask is new to it";
  last_ = start->last;
  changed_ = start->changed;
  if (auto reason = Follow(*before, had)) return reason;
  if (MirrorNotes::In(table().metadata().properties)) return std::nullopt;
  return WhyUpgradeCopies(table(), mapping_);
}

void MirroredTable::Start(std::optional<Lsn> log_from) {
  const std::optional<TableDefinition> before =
      table().exists() ? TableDefinition::In(table().metadata().properties) : std::nullopt;
  const table::Renames renames = before ? RenamesBetween(*before, definition()) : table::Renames();
  const iceberg::Type had = before ? WithNewNames(SourceRowOf(table().metadata()), renames) : iceberg::Type();
  if (const std::optional<std::string> reason = WhyCopy(before, had, log_from); reason || !before) {
    RequestCopy({reason.value_or(kIsNew)});
    if (log_from && ResumeCopy(*log_from)) untold_reason_.reset();
    return;
  }
  is_stream_trusted_ = true;
  if (state().hold || !Defaults().FitIn(table().metadata().format_version)) {
    if (!log_from || committed_lsn() < *log_from || transforms().merge.keeps_old_rows())
      return RequestCopy({"a column was added with values"});
    target_.RequestCopy(kIsRewritten);
    source_.notify(fmt::format("writing the default of a new column into the files of {}", table().name().ToString()));
    SetSchema({}, /*has_defaults=*/false);
    RowSchema input = mapping_.InputFor(transforms());
    input.row = Defaults().AddedTo(input.row);
    return StartCopy(
        {.source = mirror::SourceOfStoredRows(table(), TransformChain(transforms(), input).output().row, renames),
         .start = {committed_lsn()},
         .renames = renames,
         .has_final_rows = true});
  }
  const bool has_new_notes =
      !MirrorNotes::In(table().metadata().properties) || notes_.omits_children != mapping_.omits_children;
  target_.StreamFrom(committed_lsn());
  SetSchema(renames, /*has_defaults=*/true);
  if (has_new_notes || before->columns != definition().columns || before->ToString() != definition().ToString() ||
      before->membership != definition().membership)
    target_.MarkChanged();
}

// The staged copy is a mirror of its own, which must be able to follow the DDL since its checkpoint.
bool MirroredTable::ResumeCopy(Lsn log_from) {
  const std::optional<mirror::StagedCopy> staged = mirror::StagedCopy::In(table());
  const std::optional<TableDefinition> before =
      staged ? TableDefinition::In(staged->checkpoint.description) : std::nullopt;
  if (!staged || !before || staged->checkpoint.applied.stored.value("stream", "") != source_.stream) return false;
  const mirror::Checkpoint& checkpoint = staged->checkpoint;
  const MirrorPosition position = MirrorPosition::FromJson(checkpoint.applied.stored);
  const Lsn end = std::max(position.wal.lsn, checkpoint.read_until);
  if (position.wal.lsn < log_from || !source_.history.Continuation({{end}, position.timeline}) ||
      end > source_.database.VisibleEnd())
    return false;

  const auto unresumed = std::tuple(mapping_, notes_);
  LoadNotes(checkpoint.description);
  const iceberg::Type had = CarryOver(*before, SourceRowOf(checkpoint.description, staged->row), mapping_);
  const bool has_same_rules = notes_.rules == RulesOf(transforms(), mapping_);
  if (!has_same_rules || Follow(*before, had) || !Defaults().FitIn(table().metadata().format_version)) {
    std::tie(mapping_, notes_) = unresumed;
    return false;
  }
  source_.notify(fmt::format("resuming the copy of {}", definition().ToString()));
  last_ = position.last;
  is_stream_trusted_ = true;
  findings_ = std::make_shared<Findings>();
  SetSchema({}, /*has_defaults=*/true);
  findings_->ShareEnds(states_);
  StartCopy({.source = OpenSourceTable(source_.sessions, mapping_, mapping_.InputFor(transforms()).row, findings_),
             .start = checkpoint.applied,
             .renames = RenamesBetween(*before, definition()),
             .resumes = checkpoint});
  return true;
}

void MirroredTable::RequestCopy(const NeedsRecopy& recopy) {
  target_.RequestCopy(table().current_snapshot() == nullptr ? kIsNew : recopy.storable_reason);
  untold_reason_ = transforms().privacy.empty() ? recopy.reason : recopy.storable_reason;
  SetScales(mapping_, recopy.wanted_scales);
  columns_ = ColumnHistory();
  changes_.reset();
  gathered_ = {};
  findings_.reset();
  barrier_.reset();
}

void MirroredTable::StartCopyIfDue(const std::function<Lsn()>& visible_end) {
  if (!target_.is_copy_due()) return;
  const bool needs_new_stream = !is_stream_trusted_ && LosesNewlyPublishedTables(source_.database);
  if (needs_new_stream && !(barrier_ ? *barrier_ : barrier_.emplace(definition())).IsPassed(source_.database))
    return target_.NoteOpenWriters();
  const Lsn start = needs_new_stream ? source_.database.VisibleEnd() : visible_end();
  if (needs_new_stream) notes_.trusted_from = start;
  is_stream_trusted_ = true;
  if (const auto reason = std::exchange(untold_reason_, std::nullopt);
      reason && (*reason != kIsNew || source_.context.destinations.state()))
    source_.notify(
        fmt::format("copying {}{}", definition().ToString(), *reason == kIsNew ? "" : " again, because " + *reason));

  const std::map<std::string, int> scales = findings_ ? findings_->wanted_scales() : std::map<std::string, int>();
  SetScales(mapping_, scales);
  findings_ = std::make_shared<Findings>();
  changes_.reset();
  states_.clear();
  columns_ = ColumnHistory();
  found_empty_at_.clear();
  notes_.filter = FilterHashOf(transforms(), mapping_);
  notes_.columns_from = start;
  last_ = {start};
  SetSchema({}, /*has_defaults=*/false);
  table().Refresh();
  const std::optional<TableDefinition> before =
      table().exists() ? TableDefinition::In(table().metadata().properties) : std::nullopt;
  StartCopy({.source = OpenSourceTable(source_.sessions, mapping_, mapping_.InputFor(transforms()).row, findings_,
                                       /*is_fit_thorough=*/!scales.empty()),
             .start = source_.PositionOfCopy(start, last_),
             .renames = before ? RenamesBetween(*before, definition()) : table::Renames()});
}

void MirroredTable::StartCopy(mirror::CopyPlan plan) {
  plan.describe = [definition = definition(), notes = notes_, findings = findings_](Properties& properties) {
    MirrorNotes own = notes;
    if (findings) own.key_ends = findings->ends();
    definition.Store(properties);
    own.Store(properties);
  };
  target_.StartCopy(std::move(plan));
}

void MirroredTable::SetSchema(const table::Renames& renames, bool has_defaults) {
  std::erase_if(notes_.numbers_as_text,
                [&](const std::string& name) { return !mapping_.scaled_columns.contains(name); });
  notes_.omits_children = mapping_.omits_children;
  const bool derives =
      transforms().merge.keeps_old_rows() || !transforms().computed.empty() || !transforms().privacy.empty();
  notes_.source_row = derives ? ToJson(mapping_.row) : Json();
  notes_.rules = RulesOf(transforms(), mapping_);
  RowSchema input = mapping_.InputFor(transforms());
  DescribeColumns(definition(), input.row, states_);
  changes_ = std::make_unique<ChangeWriter>(input.row, input.key, states_, mapping_.metadata_columns);
  gathered_ = {};
  has_relation_ = false;
  const auto open_source = [this, row = input.row] {
    return OpenSourceTable(source_.sessions, mapping_, row, std::make_shared<Findings>());
  };
  if (has_defaults) input.row = Defaults().AddedTo(input.row);
  const auto annotate = [this](Properties& properties) {
    MirrorNotes notes = notes_;
    notes.key_ends.clear();
    for (const auto& [name, state] : states_) {
      if (state.ends != 0) notes.key_ends[name] = state.ends;
    }
    definition().Store(properties);
    notes.Store(properties);
  };
  target_.SetSchema(std::move(input), renames, annotate, open_source);
}

MirroredTable::Need MirroredTable::Adopt(const TableMapping& surveyed) {
  if (surveyed.definition == definition()) return Need::kNothing;
  Flush();
  TableMapping now = surveyed;
  const iceberg::Type had = CarryOver(definition(), mapping_.row, now);
  const TableDefinition before = std::exchange(mapping_, std::move(now)).definition;
  if (before.oid != definition().oid || before.membership != definition().membership) {
    is_stream_trusted_ = false;
    barrier_.reset();
  }
  if (target_.state() == TargetState::kStopped || target_.state() == TargetState::kWaiting) return Need::kNothing;
  if (const std::optional<std::string> reason = Follow(before, had)) {
    RequestCopy({*reason});
    return Need::kNothing;
  }
  if (is_copying() && (before.columns != definition().columns || before.column_count != definition().column_count ||
                       before.ToString() != definition().ToString())) {
    columns_ = ColumnHistory();
    return target_.SuspendCopy() ? Need::kRestart : Need::kNothing;
  }
  if (!is_copying() && !Defaults().FitIn(table().metadata().format_version)) return Need::kReplay;
  SetSchema(RenamesBetween(before, definition()), /*has_defaults=*/!is_copying());
  target_.MarkChanged();
  return Need::kNothing;
}

void MirroredTable::Remember(const RestrictedTables& restricted) {
  if (restricted == notes_.restricted) return;
  notes_.restricted = restricted;
  target_.MarkChanged();
}

MaybeRecopy MirroredTable::SetRelation(const Relation& relation, const Begin& transaction) {
  const std::optional<Relation> matched = columns_.Match(relation, definition(), transaction);
  if (!matched) return NeedsRecopy{"it had other columns for a while"};
  for (const std::string& name : definition().key) {
    const auto column = std::ranges::find(matched->columns, name, &Relation::Column::name);
    // A partitioned table's changes go by the identities of its partitions.
    if (column == matched->columns.end() ||
        (!column->identifies && definition().sends_changes && definition().file != 0))
      return NeedsRecopy{"it had another key for a while"};
  }
  changes_->SetRelation(*matched, columns_.ValuesOfOldRows(definition()));
  has_relation_ = true;
  return std::nullopt;
}

void MirroredTable::NoteChange(const Begin& transaction) {
  changed_ = std::max(changed_, transaction.commit_lsn);
  first_uncommitted_ = std::min(first_uncommitted_, transaction.commit_lsn);
  target_.MarkChanged();
  std::vector<mirror::Transaction>& noted = gathered_.transactions;
  if (target_.copy() != nullptr && (noted.empty() || noted.back().commit != transaction.commit_lsn))
    noted.push_back({transaction.xid, transaction.commit_lsn});
}

MaybeRecopy MirroredTable::Apply(const RowChange& change, Oid leaf, const Begin& transaction) {
  // The rows that the stream brings for such a partition may have been deleted unseen, while it was detached.
  if (const auto found = found_empty_at_.find(leaf);
      found != found_empty_at_.end() && transaction.commit_lsn < found->second)
    return NeedsRecopy{"a partition had rows before it was attached"};
  try {
    if (changes_->Add(change) && target_.copy() != nullptr)
      gathered_.partial_updates.push_back(changes_->Describe(change, transaction.commit_lsn));
  } catch (const UnfitValue& error) {
    return NeedsRecopy{.reason = error.what(),
                       .is_due_to_value = true,
                       .wanted_scales = WantedScalesIn(states_),
                       .storable_reason = WithoutValues(error)};
  } catch (const Error& error) {
    return NeedsRecopy{error.what()};
  }
  if (!mapping_.metadata_columns.empty())
    changes_->SetOrigin({transaction.unix_time_us(), FormatLsn(transaction.commit_lsn), definition().ToString()});
  const auto is_unchanged = [&](const std::string& name) { return changes_->LeavesUnchanged(name); };
  if (transforms().filters_rows() && std::ranges::any_of(filter_columns_, is_unchanged)) return LacksRow();
  NoteChange(transaction);
  if (changes_->bytes() >= std::min(source_.context.environment.memory_bytes / 64, kMiB)) Flush();
  return std::nullopt;
}

NeedsRecopy MirroredTable::LacksRow() const {
  if (!transforms().filters_rows()) return {"the mirror lacks a row that has changed"};
  return {.reason = fmt::format("an update has left out a large value that the filter, or a row that enters it, needs. "
                                "To avoid that, run ALTER TABLE {} REPLICA IDENTITY FULL;",
                                definition().Quoted()),
          .is_due_to_filter = true};
}

void MirroredTable::Truncate(const Begin& transaction) {
  if (transforms().merge.keeps_old_rows()) Flush();
  if (!changes_) return;
  changes_->Finish();
  gathered_.partial_updates.clear();
  NoteChange(transaction);
  table::ChangeBatch nothing = changes_->Finish();
  nothing.truncates = true;
  nothing.truncated_at_us = transaction.unix_time_us();
  Give(std::move(nothing));
}

void MirroredTable::Flush() {
  if (changes_ && changes_->bytes() > 0) Give(changes_->Finish());
}

void MirroredTable::Give(table::ChangeBatch batch) {
  batch.stream = target_.destination().name().ToString();  // So that a LostValue names the table.
  gathered_.batch = std::move(batch);
  // The copy fails only if the source still has the bad row.
  if (const std::optional<Error> bad = target_.Add(std::exchange(gathered_, {})))
    RequestCopy({.reason = bad->Explanation(". "),
                 .storable_reason = bad->WithReason(WithoutValues(bad->reason())).Explanation(". ")});
}

bool MirroredTable::HasUnknownLabels() const {
  return std::ranges::any_of(states_, [&](const auto& one) {
    const TableDefinition::Column* column = one.second.labels.empty() ? nullptr : definition().ColumnNamed(one.first);
    return column != nullptr &&
           !std::ranges::all_of(one.second.labels, std::bind_front(&TableDefinition::Column::HasLabel, column));
  });
}

// A label may have been added, used and renamed between two readings of the catalog.
MaybeRecopy MirroredTable::CheckValues() try {
  if (HasUnknownLabels()) return NeedsRecopy{"a label of one of its columns was renamed"};
  for (ColumnState& state : states_ | std::views::values) state.labels.clear();
  if (findings_) findings_->ShareEnds(states_);
  return std::nullopt;
} catch (const UnfitValue& error) {
  return NeedsRecopy{error.what()};
}

table::Positions MirroredTable::PositionsAt(MirrorPosition reached) {
  if (reached.wal.lsn < target_.start()) return {};
  if (reached.last.commit_lsn < last_.commit_lsn) reached.last = last_;
  table::Positions positions;
  if (target_.handover()) {
    changed_ = reached.wal.lsn - 1;
    for (const std::string& key : target_.destination().positions().latest() | std::views::keys)
      positions[key] = nullptr;
  }
  reached.changed = changed_;
  positions[source_.stream] = reached.ToJson();
  return positions;
}

void MirroredTable::NoteCommitted(Lsn reached) {
  first_uncommitted_ = INT64_MAX;
  if (target_.state() != TargetState::kStreaming) return;
  columns_.ForgetIfPassed(reached);
  findings_.reset();
}

}  // namespace meltrun::ingest::postgres
