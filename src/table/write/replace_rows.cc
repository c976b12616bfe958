#include "table/write/replace_rows.h"

#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/projection.h"
#include "table/read/scan.h"
#include "table/verify.h"

namespace meltrun::table {
namespace {

// Passes on the rows of `supply` whose numbers are in `numbers`.
void ForRowsAmong(const RowSupply& supply, const iceberg::Bitmap& numbers,
                  const std::function<void(BatchPtr)>& consume) {
  if (numbers.isEmpty()) return;
  uint64_t number = 0;
  supply([&](const BatchPtr& batch) {
    std::vector<int32_t> picks;
    for (int32_t row = 0; row < batch->num_rows(); ++row) {
      if (numbers.contains(number++)) picks.push_back(row);
    }
    if (!picks.empty()) consume(TakeRows(batch, picks));
  });
}

}  // namespace

void ReplaceCurrentRows(const Table& table, TableWriter& writer, const MergeRule& rule,
                        const std::vector<std::string>& key, const LoadedFiles& copy, int64_t time_us) {
  const iceberg::TableMetadata next = writer.PlanFiles();
  const std::vector<FileTask> tasks = CurrentTasks(table);
  const auto stored = [&](const std::vector<std::string>& names) -> RowSupply {
    const iceberg::Type& row = next.schema().row;
    return RowsOf(table, tasks, {KeyNamed(next, names), Filter::On(row, IsCurrentRow(rule, row))});
  };
  const auto copied = [&](const std::vector<std::string>& names) {
    return RowsOf(table, copy.tasks, {KeyNamed(copy.written_for, names)});
  };
  const std::vector<std::string> all = copy.written_for.schema().row.ChildNames();
  std::vector<std::string> compared = all;
  std::erase_if(compared, [&](const std::string& name) {
    return rule.Adds(name) || std::ranges::contains(rule.metadata_columns, name);
  });
  const Comparison comparison(table, key, stored(compared), copied(compared));
  ForRowsAmong(stored(key), comparison.our_extra_rows(),
               [&](const BatchPtr& keys) { writer.AddOrSpill(DeletesAt(time_us, keys, rule)); });
  ForRowsAmong(copied(all), comparison.their_new_rows(),
               [&](const BatchPtr& rows) { writer.AddOrSpill(ChangeBatch::Upserts(rows, key)); });
}

}  // namespace meltrun::table
