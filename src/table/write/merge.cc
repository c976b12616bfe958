#include "table/write/merge.h"

#include <absl/container/flat_hash_map.h>

#include "base/flags.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/projection.h"
#include "table/read/scan.h"
#include "table/write/key_sort.h"
#include "table/write/timeline.h"

namespace meltrun::table {
namespace {

using iceberg::Literal;

// A null version is below all others.
bool IsLowerVersion(const Literal& a, const Literal& b) {
  if (std::holds_alternative<int64_t>(a) && std::holds_alternative<int64_t>(b))
    return std::get<int64_t>(a) < std::get<int64_t>(b);
  return iceberg::IsNull(a) ? !iceberg::IsNull(b) : iceberg::Below(a, b);
}

int64_t TimeAt(const arrow::Array& times, int64_t row, int64_t if_null) {
  return times.IsNull(row) ? if_null : As<arrow::TimestampArray>(times).Value(row);
}

// Both of a Timeline's endless times become null.
ArrayPtr TimeColumn(std::span<const int64_t> times) {
  arrow::TimestampBuilder builder(arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"), arrow::default_memory_pool());
  for (const int64_t time : times)
    Check(time == Timeline::kOpen || time == Timeline::kUnknownStart ? builder.AppendNull() : builder.Append(time));
  return Unwrap(builder.Finish());
}

bool AreSameValues(const arrow::Array& column, int32_t a, int32_t b) {
  if (column.IsNull(a) || column.IsNull(b)) return column.IsNull(a) == column.IsNull(b);
  if (column.type_id() == arrow::Type::BOOL || column.num_fields() > 0) return column.RangeEquals(a, a + 1, b, column);
  return BytesAt(column, a) == BytesAt(column, b);
}

// Walks through the changes in their order, and keeps the state of each key. A row is a number in `rows_`, which has
// the changes' rows and then those that were read from the table.
class Merger {
 public:
  Merger(const PendingChanges& changes, const MergeContext& context)
      : changes_(changes),
        context_(context),
        rule_(context.rule),
        folded_(changes.Fold(context.row, context.key, /*numbers_keys=*/true)),
        parts_(folded_.rows),
        states_(folded_.keys.size()),
        timelines_(is_history() ? states_.size() : 0) {}

  MergeResult Run() && {
    ReadOldKeys();
    ReadCurrentRows();
    if (is_history()) ReadPastRows();
    rows_ = parts_.Whole();
    parts_ = {};
    NoteStoredRows();
    ApplySteps();
    return Result();
  }

 private:
  static constexpr int32_t kNone = ChangeBatch::kNone;
  using Mark = ChangeBatch::Unchanged;

  struct KeyState {
    int32_t row = kNone;                   // The row with the highest version so far.
    int64_t deleted_at = Timeline::kOpen;  // Of that row.
    bool is_changed = false;
    bool may_be_stored = true;
    bool has_new_tombstone = false;

    bool is_live() const { return row != kNone && deleted_at == Timeline::kOpen; }
  };
  // A change that needs a value which is nowhere.
  struct Loss {
    const ChangeBatch* batch;
    const Mark* mark;
    int column;
  };

  // In a change log a delete has a row, with the key's last values and a period of a microsecond. Such rows are
  // numbered after `rows_`.
  struct LoggedDelete {
    int32_t last_row;
    int32_t old_key;
  };

  bool is_history() const { return rule_.keeps_periods(); }
  // Whether a version is left out that has lasted no time, because one transaction made and replaced it.
  bool drops_instants() const { return rule_.is_from_log && !rule_.keeps_every_change(); }
  int IndexOf(std::string_view column) const {
    return static_cast<int>(context_.row.Child(column) - context_.row.fields.data());
  }
  int32_t KeyOfOld(int64_t old_key) const { return folded_.key_of_value[folded_.rows.size() + old_key]; }
  Literal VersionOf(int32_t row) const {
    if (long_versions_ != nullptr && versions_->IsValid(row)) return long_versions_[row];
    return LiteralAt(version_->type, *versions_, row);
  }

  void ReadOldKeys() {
    if (version_ != nullptr) {
      old_versions_ = changes_.OldValuesOf({.name = version_->name, .type = version_->type});
      are_least_versions_ = changes_.OldValuesOf({.name = kLeastVersionColumn, .type = {iceberg::TypeId::kBoolean}});
    }
    if (rule_.keeps_old_rows()) old_times_ = changes_.OldValuesOf(*context_.row.Child(rule_.time_column()));
  }

  // A soft delete alone needs only the rows that are deleted, or that values are taken from.
  std::vector<int32_t> KeysToRead() const {
    std::vector<uint8_t> is_needed(states_.size(), version_ != nullptr || is_history() || !folded_.origins.empty());
    for (const int32_t key : folded_.key_of_value | std::views::drop(folded_.rows.size())) {
      if (key != kNone) is_needed[key] = 1;
    }
    return FlaggedRows(is_needed);
  }

  void ReadCurrentRows() {
    struct Sought {
      Key row_key;
      int32_t key;
    };
    std::vector<Sought> sought;
    for (const int32_t key : KeysToRead()) sought.push_back({folded_.keys[key], key});
    if (is_history()) {
      arrow::ArrayVector row_key = TakeRows(folded_.key_values, folded_.value_of_key)->columns();
      row_key.push_back(TimeColumn(std::vector(sought.size(), Timeline::kOpen)));
      for (auto&& [one, key] : std::views::zip(sought, KeysOf(row_key))) one.row_key = key;
      SortByKey(std::span(sought), &Sought::row_key);
    }
    iceberg::Type columns = context_.row;
    std::erase_if(columns.fields, [&](const iceberg::Field& field) {
      return !rule_.keeps_old_rows() && (version_ == nullptr || field.id != version_->id) &&
             !folded_.origins.contains(field.name);
    });
    const StoredRows stored =
        context_.read(std::vector(std::from_range, sought | std::views::transform(&Sought::row_key)), columns);
    const auto first = static_cast<int32_t>(parts_.size());
    parts_.batches.push_back(
        iceberg::Projection(columns, context_.row, iceberg::Projection::Match::kById)(*stored.rows));
    for (const auto& [one, row] : std::views::zip(sought, stored.row_of_key))
      states_[one.key] = {.row = row == kNone ? kNone : first + row, .may_be_stored = row != kNone};
    if (version_ != nullptr) tombstones_ = context_.read_tombstones(folded_.keys);
  }

  // For each key whose changes do not all come after the start of its current row, the time of the first.
  absl::flat_hash_map<Key, std::pair<int32_t, int64_t>> KeysWithLateChanges() const {
    const int from = IndexOf(kValidFromColumn);
    std::vector<int64_t> earliest(states_.size(), Timeline::kOpen);
    int64_t value = 0;
    const auto note = [&](const arrow::Array& times) {
      for (int64_t row = 0; row < times.length(); ++row) {
        const int32_t key = folded_.key_of_value[value++];
        if (key != kNone) earliest[key] = std::min(earliest[key], TimeAt(times, row, Timeline::kOpen));
      }
    };
    for (const BatchPtr& batch : folded_.rows.batches) note(*batch->column(from));
    note(*old_times_);
    const ArrayPtr starts = parts_.batches.back()->column(from);
    const int64_t first = folded_.rows.size();
    absl::flat_hash_map<Key, std::pair<int32_t, int64_t>> late;
    for (int32_t key = 0; key < std::ssize(states_); ++key) {
      const int32_t row = states_[key].row;
      if (row == kNone || earliest[key] <= TimeAt(*starts, row - first, Timeline::kUnknownStart))
        late[folded_.keys[key]] = {key, earliest[key]};
    }
    return late;
  }

  // Reads the versions that have ended since a key's first change. If changes come in order, the files' statistics rule
  // all of them out.
  void ReadPastRows() {
    const auto late = KeysWithLateChanges();
    if (late.empty()) return;
    const int64_t since = std::ranges::min(late | std::views::values | std::views::values);
    const iceberg::Field& end = *context_.row.Child(kValidToColumn);
    const iceberg::Predicate has_ended_since{iceberg::Predicate::Op::kGreaterOrEqual, end.id, {since}};
    const iceberg::Projection to_key(context_.row, context_.key, iceberg::Projection::Match::kById);
    auto next_row = static_cast<int32_t>(parts_.size());
    Scan scan(context_.table, context_.tasks(has_ended_since),
              {context_.row, Filter::On(context_.row, has_ended_since)});
    scan.ForEach([&](const FileRows& found) {
      const BatchPtr rows = found.LiveRows();
      const ArrayPtr ends = rows->column(IndexOf(kValidToColumn));
      std::vector<int32_t> picks;
      for (const auto& [row, key] : std::views::enumerate(KeysOf(to_key(*rows)->columns()))) {
        const auto sought = late.find(key);
        if (sought == late.end() || TimeAt(*ends, row, 0) < sought->second.second) continue;
        picks.push_back(static_cast<int32_t>(row));
        past_rows_.emplace_back(sought->second.first, next_row++);
      }
      if (!picks.empty()) parts_.batches.push_back(TakeRows(rows, picks));
    });
  }

  void NoteStoredRows() {
    columns_ = rows_->columns();
    if (version_ != nullptr) {
      versions_ = columns_[IndexOf(version_->name)];
      if (version_->type.id == iceberg::TypeId::kLong || version_->type.is_timestamp())
        long_versions_ = versions_->data()->GetValues<int64_t>(1);
    }
    for (const std::string& column : folded_.origins | std::views::keys) {
      std::vector<int32_t>& picks = picks_[IndexOf(column)];
      picks.resize(rows_->num_rows());
      std::ranges::iota(picks, 0);
    }
    if (!rule_.keeps_old_rows()) return;
    times_ = columns_[IndexOf(rule_.time_column())];
    const arrow::Array& ends = *columns_[IndexOf(rule_.end_column())];
    const auto add_period = [&](int32_t key, int32_t row) {
      timelines_[key].AddStored(row, TimeAt(*times_, row, Timeline::kUnknownStart), TimeAt(ends, row, Timeline::kOpen));
    };
    for (const auto& [key, row] : past_rows_) add_period(key, row);
    for (auto&& [key, state] : std::views::enumerate(states_)) {
      if (state.row == kNone) continue;
      if (is_history()) add_period(static_cast<int32_t>(key), state.row);
      state.deleted_at = TimeAt(ends, state.row, Timeline::kOpen);
      if (version_ != nullptr && !state.is_live() && IsLowerVersion(tombstones_[key].version, VersionOf(state.row)))
        tombstones_[key] = {VersionOf(state.row), state.deleted_at};
    }
    for (const iceberg::Field& field : context_.row.fields) {
      if (!rule_.Adds(field.name) && context_.key.Child(field.id) == nullptr &&
          FindNamed(rule_.metadata_columns, field.name) == rule_.metadata_columns.end())
        compared_columns_.push_back(IndexOf(field.name));
    }
  }

  // Keys are numbered in their own order, not that of the changes, so each change would else wait for memory.
  void PrefetchStateOf(int32_t row) const {
    const int32_t key = row < std::ssize(folded_.key_of_value) ? folded_.key_of_value[row] : kNone;
    if (key == kNone) return;
    __builtin_prefetch(&states_[key]);
    if (!timelines_.empty()) __builtin_prefetch(&timelines_[key]);
    if (!tombstones_.empty()) __builtin_prefetch(&tombstones_[key]);
  }

  void ApplySteps() {
    int32_t first_row = 0;
    int64_t first_old_key = 0;
    for (const ChangesPtr& batch : changes_.batches()) {
      absl::flat_hash_map<int32_t, std::vector<std::pair<int, const Mark*>>> marks;
      for (const auto& [column, own] : batch->unchanged) {
        if (context_.row.Child(column) == nullptr) continue;
        for (const Mark& mark : own) marks[mark.row].emplace_back(IndexOf(column), &mark);
      }
      for (const ChangeBatch::Step step : batch->steps) {
        const int32_t row = step.row == kNone ? kNone : first_row + step.row;
        const int32_t key = row == kNone ? kNone : folded_.key_of_value[row];
        PrefetchStateOf(row + 16);
        // An old key that is also the new one has no number.
        const int32_t old_key = step.old_key == kNone ? kNone : KeyOfOld(first_old_key + step.old_key);
        if (const auto own = marks.find(step.row); own != marks.end())
          Complete(row, states_[old_key == kNone ? key : old_key].row, *batch, own->second);
        if (old_key != kNone) Delete(old_key, first_old_key + step.old_key, row);
        if (key != kNone) Upsert(key, row);
      }
      first_row += static_cast<int32_t>(batch->rows->num_rows());
      first_old_key += batch->old_keys->num_rows();
    }
  }

  // Has the unchanged columns of `row` take their values from the row `before` it.
  void Complete(int32_t row, int32_t before, const ChangeBatch& batch,
                std::span<const std::pair<int, const Mark*>> marks) {
    for (const auto& [column, mark] : marks) {
      const bool is_key = context_.key.Child(context_.row.fields[column].id) != nullptr;
      std::vector<int32_t>& picks = picks_.at(column);
      if (!is_key) picks[row] = before == kNone ? kNone : picks[before];
      if (before == kNone && mark->needs_old_row) losses_.try_emplace(row, Loss{&batch, mark, column});
      if (const auto earlier = losses_.find(before); earlier != losses_.end() && earlier->second.column == column)
        losses_.try_emplace(row, Loss(earlier->second));
    }
  }

  // With `ignores_unchanged`, the values that `row` has left unchanged are not compared.
  bool HasValuesOf(int32_t row, int32_t other, bool ignores_unchanged) const {
    return std::ranges::all_of(compared_columns_, [&](int column) {
      const auto picks = picks_.find(column);
      if (picks == picks_.end()) return AreSameValues(*columns_[column], row, other);
      const auto [own, theirs] = std::pair(picks->second[row], picks->second[other]);
      if (own == theirs || (ignores_unchanged && own != row)) return true;
      return own != kNone && theirs != kNone && AreSameValues(*columns_[column], own, theirs);
    });
  }

  // Whether the times must tell which changes have been applied before.
  bool finds_repeats_by_time() const { return is_history() && version_ == nullptr && !rule_.is_from_log; }

  void Upsert(int32_t key, int32_t row) {
    KeyState& state = states_[key];
    bool is_superseded = false;
    bool is_deleted = false;
    if (version_ != nullptr) {
      const Literal version = VersionOf(row);
      is_superseded = state.row != kNone && IsLowerVersion(version, VersionOf(state.row));
      is_deleted = !iceberg::IsNull(tombstones_[key].version) && !IsLowerVersion(tombstones_[key].version, version);
    }
    if (is_history()) return AddToHistory(key, row, /*is_late=*/is_superseded || is_deleted);
    if (is_superseded || (is_deleted && !rule_.keeps_old_rows())) return;
    state.row = row;
    state.deleted_at = is_deleted ? tombstones_[key].time_us : Timeline::kOpen;
    state.is_changed = true;
  }

  void AddToHistory(int32_t key, int32_t row, bool is_late) {
    Timeline& timeline = timelines_[key];
    const int64_t time = TimeAt(*times_, row, 0);
    if (is_late) {
      const bool was_deleted = !iceberg::IsNull(tombstones_[key].version);
      timeline.StartLate(row, time, was_deleted ? tombstones_[key].time_us : Timeline::kOpen,
                         [&](int32_t other) { return IsLowerVersion(VersionOf(other), VersionOf(row)); });
    } else {
      const auto is_same = [&](int32_t other) { return HasValuesOf(row, other, /*ignores_unchanged=*/true); };
      if (rule_.keeps_every_change()) {
        operations_[row] = timeline.is_open() ? "u" : "c";
      } else if (timeline.is_open() && HasValuesOf(row, states_[key].row, /*ignores_unchanged=*/false)) {
        return;
      }
      if (finds_repeats_by_time() && timeline.HasPastStart(time, is_same)) return;
      timeline.Start(row, time, drops_instants());
    }
    if (!timeline.is_open()) return;
    states_[key].row = timeline.periods().back().row;
    states_[key].deleted_at = Timeline::kOpen;
  }

  // `new_row` is the row that has moved away from the key, or kNone.
  void Delete(int32_t key, int64_t old_key, int32_t new_row) {
    KeyState& state = states_[key];
    const int64_t time = old_times_ ? TimeAt(*old_times_, old_key, 0) : 0;
    bool is_latest_delete = false;
    if (version_ != nullptr) {
      Literal version = new_row == kNone ? LiteralAt(version_->type, *old_versions_, old_key) : VersionOf(new_row);
      const bool is_doubtful =
          iceberg::IsNull(version) || As<arrow::BooleanArray>(*are_least_versions_)[old_key] == true;
      if (is_doubtful && state.is_live() && IsLowerVersion(version, VersionOf(state.row)))
        version = VersionOf(state.row);
      is_latest_delete = IsLowerVersion(tombstones_[key].version, version);
      if (is_latest_delete) tombstones_[key] = {version, time};
      state.has_new_tombstone |= is_latest_delete;
      const auto is_older = [&](int32_t row) { return !IsLowerVersion(version, VersionOf(row)); };
      if (is_history() && (!state.is_live() || !is_older(state.row))) return timelines_[key].EndLate(time, is_older);
      if (state.row != kNone && !is_older(state.row)) return;
    }
    if (state.row == kNone || (!state.is_live() && !is_latest_delete)) return;
    if (finds_repeats_by_time() && timelines_[key].HasPastEnd(time)) return;
    if (rule_.keeps_every_change()) {
      timelines_[key].Start(static_cast<int32_t>(rows_->num_rows() + std::ssize(logged_deletes_)), time,
                            drops_instants());
      logged_deletes_.push_back({state.row, static_cast<int32_t>(old_key)});
    }
    if (is_history()) timelines_[key].End(time, drops_instants());
    if (!rule_.keeps_old_rows()) state.row = kNone;
    state.deleted_at = time;
    state.is_changed = true;
  }

  // The rows to write, and those to remove as values of the key, each with its period.
  struct Outcome {
    std::vector<Timeline::Period> written;
    std::vector<Timeline::Period> removed;
  };

  Outcome OutcomeOfKeys() const {
    Outcome outcome;
    for (const auto& [key, state] : std::views::enumerate(states_)) {
      const int32_t value = folded_.value_of_key[key];
      if (is_history()) {
        for (const int64_t end : timelines_[key].replaced_ends()) outcome.removed.push_back({value, 0, end});
        std::ranges::copy_if(timelines_[key].periods(), std::back_inserter(outcome.written),
                             std::not_fn(&Timeline::Period::is_stored));
      } else if (state.is_changed && state.row != kNone) {
        outcome.written.push_back({state.row, 0, state.deleted_at, /*is_stored=*/state.may_be_stored});
      } else if (state.is_changed && state.may_be_stored) {
        outcome.removed.push_back({value});
      }
    }
    // In the order of their arrival, as in a table without a rule. Current rows come first, so that later commits find
    // them in fewer pages.
    SortByKey(std::span(outcome.written), [ended = rows_->num_rows()](const Timeline::Period& one) {
      return Key{0, static_cast<uint64_t>(one.row + (one.to == Timeline::kOpen ? 0 : ended))};
    });
    return outcome;
  }

  template <class T>
  static std::vector<T> Each(const std::vector<Timeline::Period>& periods, T Timeline::Period::* member) {
    return {std::from_range, periods | std::views::transform(member)};
  }

  ArrayPtr OperationsOf(const std::vector<Timeline::Period>& written) const {
    const arrow::Array& known = *columns_[IndexOf(kOperationColumn)];
    arrow::StringBuilder operations;
    for (const Timeline::Period& period : written) {
      const auto derived = operations_.find(period.row);
      Check(operations.Append(period.row >= known.length()   ? "d"
                              : known.IsValid(period.row)    ? BytesAt(known, period.row)
                              : derived != operations_.end() ? derived->second
                                                             : "r"));
    }
    return Unwrap(operations.Finish());
  }

  ArrayPtr WrittenColumn(int column, const std::vector<Timeline::Period>& written, std::vector<int32_t> rows) const {
    const std::string& name = context_.row.fields[column].name;
    if (rule_.keeps_old_rows() && name == rule_.end_column()) return TimeColumn(Each(written, &Timeline::Period::to));
    if (is_history() && name == kValidFromColumn) return TimeColumn(Each(written, &Timeline::Period::from));
    if (rule_.keeps_every_change() && name == kOperationColumn) return OperationsOf(written);
    if (!logged_deletes_.empty() && std::ranges::contains(rule_.metadata_columns, name)) {
      const ArrayPtr of_deletes =
          TakeRows(*changes_.OldValuesOf(context_.row.fields[column]),
                   std::vector(std::from_range, logged_deletes_ | std::views::transform(&LoggedDelete::old_key)));
      return TakeRows(*Unwrap(arrow::Concatenate({columns_[column], of_deletes})),
                      Each(written, &Timeline::Period::row));
    }
    const auto picks = picks_.find(column);
    if (picks == picks_.end()) return TakeRows(*columns_[column], rows);
    for (int32_t& row : rows) row = picks->second[row];
    return TakeRowsOrNull(*columns_[column], rows);
  }

  MergeResult Result() const {
    const auto [written, removed] = OutcomeOfKeys();
    std::vector<int32_t> rows = Each(written, &Timeline::Period::row);
    for (int32_t& row : rows) {
      if (row >= rows_->num_rows()) row = logged_deletes_[row - rows_->num_rows()].last_row;
      const auto loss = losses_.find(row);
      if (loss == losses_.end()) continue;
      const auto [batch, mark, column] = loss->second;
      throw LostValue(mark->reason != nullptr
                          ? *mark->reason
                          : LackOfValue(context_.row.fields[column], context_.key, *folded_.key_values, row),
                      batch->stream, mark->offset);
    }
    arrow::ArrayVector columns;
    for (int column = 0; column < std::ssize(columns_); ++column)
      columns.push_back(WrittenColumn(column, written, rows));
    MergeResult result{{.truncates = !changes_.empty() && changes_.batches()[0]->truncates,
                        .rows = arrow::RecordBatch::Make(rows_->schema(), std::ssize(rows), std::move(columns)),
                        .old_keys = TakeRows(folded_.key_values, Each(removed, &Timeline::Period::row))}};
    ChangeBatch& changes = result.changes;
    if (is_history()) {
      const ArrayPtr ends = TimeColumn(Each(removed, &Timeline::Period::to));
      changes.old_keys = WithColumn(*changes.old_keys, arrow::field(kValidToColumn, ends->type()), ends);
    }
    for (int32_t old_key = 0; old_key < std::ssize(removed); ++old_key) changes.steps.push_back({.old_key = old_key});
    for (int32_t row = 0; row < std::ssize(written); ++row) {
      changes.steps.push_back({.row = row});
      if (!written[row].is_stored) changes.new_rows.push_back(row);
    }
    for (const auto& [key, state] : std::views::enumerate(states_)) {
      if (state.has_new_tombstone) result.tombstones[folded_.keys[key]] = tombstones_[key];
    }
    return result;
  }

  const PendingChanges& changes_;
  const MergeContext& context_;
  const MergeRule& rule_;
  const iceberg::Field* const version_ =
      rule_.version_column.empty() ? nullptr : context_.row.Child(rule_.version_column);
  const FoldedChanges folded_;
  ArrayPtr old_versions_;  // Of the old keys, as are the next two.
  ArrayPtr are_least_versions_;
  ArrayPtr old_times_;

  Batches parts_;  // What `rows_` is made of.
  BatchPtr rows_;
  arrow::ArrayVector columns_;
  ArrayPtr versions_;
  const int64_t* long_versions_ = nullptr;  // The values of `versions_`, if they are of 64-bit integers.
  ArrayPtr times_;
  std::vector<int> compared_columns_;
  std::vector<std::pair<int32_t, int32_t>> past_rows_;  // The key and the row of each stored version that has ended.
  // For each column that some change leaves unchanged: the row in which each row's value is, or kNone for a null.
  std::map<int, std::vector<int32_t>> picks_;
  absl::flat_hash_map<int32_t, Loss> losses_;                  // By row.
  absl::flat_hash_map<int32_t, std::string_view> operations_;  // By row, for a change log.
  std::vector<LoggedDelete> logged_deletes_;

  // One for each key. The last two are empty unless the rule needs them.
  std::vector<KeyState> states_;
  std::vector<Timeline> timelines_;
  std::vector<Tombstone> tombstones_;
};

}  // namespace

ChangeBatch DeletesAt(int64_t time_us, const BatchPtr& keys, const MergeRule& rule) {
  const ArrayPtr times = TimeColumn(std::vector(keys->num_rows(), time_us));
  ChangeBatch batch{.rows = keys->Slice(0, 0),
                    .old_keys = WithColumn(*keys, arrow::field(rule.time_column(), times->type()), times)};
  for (int32_t old_key = 0; old_key < keys->num_rows(); ++old_key) batch.steps.push_back({.old_key = old_key});
  return batch;
}

MergeResult Merge(const PendingChanges& changes, const MergeContext& context) { return Merger(changes, context).Run(); }

}  // namespace meltrun::table
