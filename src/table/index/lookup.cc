#include "table/index/lookup.h"

#include <absl/container/flat_hash_map.h>

#include <roaring/roaring.hh>

#include "table/index/coverage.h"
#include "table/index/definition.h"

namespace meltrun::table {
namespace {

using namespace iceberg;
using Op = Predicate::Op;

// The blocks of each data file that can match. A file that is absent may match anywhere.
using Candidates = absl::flat_hash_map<const DataFile*, roaring::Roaring>;

class Lookup {
 public:
  Lookup(const Table& table, const Type& row, const std::vector<FilePtr>& files)
      : table_(table), files_(files), columns_(IndexedColumns(table.metadata(), row)) {}

  // Whether indexes could rule out any row.
  bool Narrows(const Predicate& predicate) const {
    const auto narrows = std::bind_front(&Lookup::Narrows, this);
    if (predicate.op == Op::kAnd) return std::ranges::any_of(predicate.operands, narrows);
    if (predicate.op == Op::kOr) return std::ranges::all_of(predicate.operands, narrows);
    return predicate.op == Op::kIn && ColumnOf(predicate) != nullptr;
  }

  Candidates Find(const Predicate& predicate, std::set<std::string>& asked) {
    if (predicate.op == Op::kIn) {
      asked.insert(ColumnOf(predicate)->name);
      return FindValues(*ColumnOf(predicate)->field, predicate.values);
    }
    std::optional<Candidates> found;
    for (const Predicate& operand : predicate.operands) {
      if (!Narrows(operand)) continue;
      Candidates own = Find(operand, asked);
      found = !found                     ? std::move(own)
              : predicate.op == Op::kAnd ? Both(*std::move(found), own)
                                         : Either(*std::move(found), own);
    }
    return std::move(found).value_or(Candidates());
  }

 private:
  static Candidates Both(Candidates some, const Candidates& others) {
    for (const auto& [file, blocks] : others) some.try_emplace(file, blocks).first->second &= blocks;
    return some;
  }

  static Candidates Either(Candidates some, const Candidates& others) {
    absl::erase_if(some, [&](const auto& entry) { return !others.contains(entry.first); });
    for (auto& [file, blocks] : some) blocks |= others.at(file);
    return some;
  }

  const FieldPath* ColumnOf(const Predicate& leaf) const {
    const auto column =
        std::ranges::find(columns_, leaf.field_id, [](const FieldPath& path) { return path.field->id; });
    return column == columns_.end() ? nullptr : &*column;
  }

  Candidates FindValues(const Field& column, const std::vector<Literal>& values) {
    std::vector<uint32_t> hashes;
    for (const Literal& value : values) hashes.push_back(IndexHash(value));
    std::ranges::sort(hashes);
    Candidates found;
    try {
      const auto [coverage, is_new] = coverages_.try_emplace(column.id);
      if (is_new) coverage->second = Coverage::Of(table_, column, files_, /*uses_cache=*/true);
      for (const Coverage::Part& part : coverage->second.parts) {
        std::map<size_t, roaring::Roaring> blocks;
        if (!part.sidecar.Find(hashes, [&](uint32_t, size_t file, uint32_t block) { blocks[file].add(block); }))
          continue;
        for (const auto& [index, file] : part.files) found[file.get()] = std::move(blocks[index]);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a reader may have no right to list the folder.
    }
    return found;
  }

  const Table& table_;
  const std::vector<FilePtr>& files_;
  std::vector<FieldPath> columns_;
  std::map<int, Coverage> coverages_;
};

std::vector<RowRange> RowsOf(const roaring::Roaring& blocks) {
  std::vector<RowRange> rows;
  for (const int64_t block : blocks) {
    if (rows.empty() || rows.back().end != block * kIndexBlockRows) rows.push_back({block * kIndexBlockRows});
    rows.back().end = (block + 1) * kIndexBlockRows;
  }
  return rows;
}

}  // namespace

ScanPlan ScanPlan::Of(const Table& table, const Snapshot* snapshot, const Predicate& filter, const Type& row) {
  LiveFiles files = ListFiles(table, snapshot, filter, row);
  ScanPlan plan{.data_files_total = files.data_files_total};
  Candidates candidates;
  if (Lookup lookup(table, row, files.data); !files.data.empty() && lookup.Narrows(filter)) {
    candidates = lookup.Find(filter, plan.indexes);
    plan.files_unindexed = std::ssize(files.data) - std::ssize(candidates);
  }
  plan.files_pruned_by_index = static_cast<int64_t>(std::erase_if(files.data, [&](const FilePtr& file) {
    return candidates.contains(file.get()) && candidates[file.get()].isEmpty();
  }));
  plan.tasks = PairWithDeletes(table, files);
  for (FileTask& task : plan.tasks) {
    if (candidates.contains(task.file.get())) task.candidates = RowsOf(candidates[task.file.get()]);
  }
  return plan;
}

}  // namespace meltrun::table
