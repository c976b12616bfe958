#pragma once

#include "optimize/optimizer.h"
#include "optimize/remote/task_json.h"
#include "table/index/definition.h"
#include "table/write/file_writer.h"
#include "testing/warehouse.h"

namespace meltrun::optimize {

// An executor that runs tasks in this process, but passes them and their results as text, as a remote engine does.
struct TextExecutor final : Executor {
  explicit TextExecutor(const table::Environment& own) : environment(own) {}

  const char* name() const override { return "text"; }
  int width() const override { return 2; }
  Json Run(Json task, const std::function<void()>& step) override {
    if (before_task) before_task(task);
    std::string result;
    RunTaskJson(environment, Json::parse(task.dump()), step, [&](const Json& own) { result = own.dump(); });
    return Json::parse(result);
  }

  const table::Environment& environment;
  std::function<void(const Json&)> before_task;
};

// A warehouse with helpers for tests of the optimizer.
class Optimizable : public test::Warehouse {
 public:
  // Runs one optimizing pass, and returns what it did. Without a `mode`, the planner chooses.
  Work Do(std::optional<Mode> mode, Options options = {}) const {
    table::Table table = Load();
    options.mode = mode;
    return Optimize(table, options).work;
  }
  void CommitByEquality(const Changes& changes) {
    NewWriter({.deletes = table::DeleteMode::kEquality}).Commit(changes);
  }

  // Commits an equality delete of `id` that applies only to one partition of one spec, as Flink's do.
  void DeleteWithin(const iceberg::Partition& partition, int64_t id) const {
    table::Table table = Load();
    const iceberg::Type key = test::RowOf("id long");
    table::FileWriter writer(
        environment, table.metadata(),
        {key, {.content = iceberg::Content::kEqualityDeletes, .partition = partition, .equality_ids = {1}}});
    writer.Write(test::BatchOf(key, fmt::format("[[{}]]", id)));
    const auto files = writer.Finish();
    table::Commit(
        table, [&] { return table::Change{.metadata = table.metadata(), .added = files, .staged_ms = clock.now_ms}; });
  }

  // For each live row: its `id` and `value` columns, and as text its row id and the sequence number of its last update.
  using Lineages = std::multiset<std::pair<std::pair<int64_t, int64_t>, std::string>>;
  Lineages Lineage() const {
    const table::Table table = Load();
    iceberg::Type row = table.metadata().schema().row;
    row.fields.insert(row.fields.end(), {iceberg::RowIdField(), iceberg::LastUpdatedField()});
    Lineages lineage;
    table::Scan(table, CurrentTasks(table), {row}).ForEach([&](const table::FileRows& rows) {
      const BatchPtr live = rows.LiveRows();
      const auto at = [&](int column, int64_t i) { return As<arrow::Int64Array>(*live->column(column)).Value(i); };
      for (int64_t i = 0; i < live->num_rows(); ++i)
        lineage.emplace(std::pair(at(0, i), at(1, i)), fmt::format("{} {}", at(2, i), at(3, i)));
    });
    return lineage;
  }

  void Index(int field_id) {
    Tamper([&](iceberg::TableMetadata& table) { table::SetIndexed(table, field_id, true); });
  }
  void SortBy(const std::string& order) {
    Tamper(
        [&](iceberg::TableMetadata& table) { SetDefaultSortOrder(table, ParseSortOrder(order, table.schema().row)); });
  }

  int64_t StoredDataFiles() { return std::ssize(store.List(Load().metadata().DataFolder())); }

  TextExecutor elsewhere{environment};
};

}  // namespace meltrun::optimize
