#include "connectors/postgres/column_history.h"

#include <algorithm>
#include <ranges>

namespace meltrun::ingest::postgres {
namespace {

// A column that a relation may have.
struct Candidate {
  std::string present_name;  // Empty if it has been dropped.
  std::set<std::string> names;
  bool may_be_later = false;  // Whether it may have been added after the relation was described.
};

// Adds to `matches`, up to two, the ways to pair `columns` with `candidates` in order. `names` are those paired so far.
void FindMatches(std::span<const Relation::Column> columns, std::span<const Candidate> candidates,
                 std::vector<std::string>& names, std::vector<std::vector<std::string>>& matches) {
  if (columns.empty()) {
    const auto may_be_absent = [](const Candidate& one) { return one.present_name.empty() || one.may_be_later; };
    if (std::ranges::all_of(candidates, may_be_absent) && !std::ranges::contains(matches, names))
      matches.push_back(names);
    return;
  }
  for (size_t i = 0; i < candidates.size() && matches.size() < 2; ++i) {
    if (candidates[i].names.contains(columns[0].name)) {
      names.push_back(candidates[i].present_name);
      FindMatches(columns.subspan(1), candidates.subspan(i + 1), names, matches);
      names.pop_back();
    }
    if (!candidates[i].present_name.empty()) return;  // A present column cannot be skipped.
  }
}

}  // namespace

void ColumnHistory::Note(const TableDefinition& before, const TableDefinition& now, Lsn until) {
  until_ = until;
  for (const TableDefinition::Column& old : before.columns) {
    const TableDefinition::Column* column = now.ColumnNumbered(old.number);
    if (column != nullptr && column->name == old.name) continue;
    columns_[old.number].former_names.insert(old.name);
    columns_[old.number].is_dropped = column == nullptr;
    columns_[old.number].type = old.type;
    needed_until_ = until;
  }
  for (const TableDefinition::Column& column : now.columns) {
    if (before.ColumnNumbered(column.number) != nullptr) continue;
    columns_[column.number].is_added = true;
    if (!now.values_of_old_rows.contains(column.number)) continue;
    columns_[column.number].value_of_old_rows = now.values_of_old_rows.at(column.number);
    needed_until_ = until;
  }
}

void ColumnHistory::ForgetIfPassed(Lsn reached) {
  if (reached >= until_) columns_.clear();
}

bool ColumnHistory::WasDropped(const std::string& name) const {
  return std::ranges::any_of(columns_ | std::views::values,
                             [&](const Past& past) { return past.is_dropped && past.former_names.contains(name); });
}

std::map<std::string, std::string> ColumnHistory::ValuesOfOldRows(const TableDefinition& now) const {
  std::map<std::string, std::string> values;
  for (const auto& [number, past] : columns_) {
    if (past.value_of_old_rows && !past.is_dropped) values[now.ColumnNumbered(number)->name] = *past.value_of_old_rows;
  }
  return values;
}

std::optional<Relation> ColumnHistory::Match(const Relation& relation, const TableDefinition& now,
                                             const Begin& transaction) const {
  const Lsn commit_lsn = transaction.commit_lsn;
  std::map<int, Candidate> by_number;
  for (const TableDefinition::Column& column : now.columns)
    by_number[column.number] = {column.name, {column.name}, commit_lsn < unseen_until_ && !column.fills_old_rows};
  for (const auto& [number, past] : columns_) {
    if (commit_lsn >= until_) break;
    by_number[number].names.insert_range(past.former_names);
    by_number[number].may_be_later |= past.is_added;
  }
  // A dropped column may have been renamed unseen, to the name of one that was added after this transaction. The
  // stream's type of the column may rule that out.
  for (const TableDefinition::Column& column : now.columns) {
    if (!by_number[column.number].may_be_later ||
        static_cast<int32_t>(transaction.xid - static_cast<uint32_t>(column.stamp)) > 0)
      continue;
    for (const Relation::Column& sent : relation.columns) {
      if (!by_number[column.number].names.contains(sent.name)) continue;
      for (const auto& [number, past] : columns_) {
        if (past.is_dropped && commit_lsn < until_ && (sent.type != column.type || sent.type == past.type))
          by_number[number].names.insert(sent.name);
      }
    }
  }
  std::vector<std::string> names;
  std::vector<std::vector<std::string>> matches;
  FindMatches(relation.columns, std::vector(std::from_range, by_number | std::views::values), names, matches);
  if (matches.size() != 1) return std::nullopt;
  Relation matched = relation;
  for (auto&& [column, name] : std::views::zip(matched.columns, matches[0])) column.name = name;
  return matched;
}

}  // namespace meltrun::ingest::postgres
