// A real warehouse in a temporary folder, with a catalog and a clock that tests can interfere with.
#pragma once

#include <map>
#include <set>

#include "base/units.h"
#include "catalog/sql_catalog.h"
#include "storage/local_store.h"
#include "storage/metered_store.h"
#include "table/commit/commit.h"
#include "table/commit/positions.h"
#include "table/index/lookup.h"
#include "table/read/scan.h"
#include "table/write/table_writer.h"
#include "testing/support.h"

namespace meltrun::test {

// A clock that moves only when it is set, or when someone sleeps.
struct ManualClock final : Clock {
  int64_t NowMs() override { return now_ms; }
  void Sleep(Millis duration) override { now_ms += duration.count(); }

  std::atomic<int64_t> now_ms = 1'700'000'000'000;
};

// Wraps a catalog, so that a test can act in the middle of another's load or commit.
struct MeddlingCatalog final : catalog::Catalog {
  explicit MeddlingCatalog(Catalog& real) : inner(real) {}

  std::vector<catalog::TableName> ListTables(const std::optional<std::string>& space) override {
    return inner.ListTables(space);
  }
  std::optional<catalog::TableVersion> Load(const catalog::TableName& name,
                                            const std::optional<catalog::TableVersion>& known) override {
    auto version = inner.Load(name, known);
    if (after_next_load) std::exchange(after_next_load, nullptr)();
    return version;
  }
  std::string NewTableLocation(const catalog::TableName& name) override { return inner.NewTableLocation(name); }
  catalog::CommitResult Commit(std::vector<catalog::TableUpdate> updates) override {
    if (before_next_commit) std::exchange(before_next_commit, nullptr)();
    if (!delays_next_commit) return inner.Commit(std::move(updates));
    delays_next_commit = false;
    delayed = std::move(updates);
    return {.outcome = catalog::Outcome::kUnknown, .reason = "timed out"};
  }
  bool Register(const catalog::TableName& name, const std::string& location) override {
    return inner.Register(name, location);
  }
  bool Rename(const catalog::TableName& from, const catalog::TableName& to) override { return inner.Rename(from, to); }
  bool Drop(const catalog::TableName& name) override { return inner.Drop(name); }

  Catalog& inner;
  // Each of these two is called once, and then cleared.
  std::function<void()> after_next_load;
  std::function<void()> before_next_commit;
  // Makes the next commit end with an unknown outcome. Its updates are kept in `delayed`, for the test to apply later.
  bool delays_next_commit = false;
  std::vector<catalog::TableUpdate> delayed;
};

// A store, a catalog and an environment. The helpers work on the table `name`, whose columns are "id long, value long"
// and whose key is id.
class Warehouse {
 public:
  using Rows = std::multimap<int64_t, int64_t>;
  using Changes = std::vector<std::pair<int64_t, std::optional<int64_t>>>;  // A change without a value deletes its key.

  // Changes that give `count` consecutive ids, from `first` on, the same value.
  static Changes Span(int64_t first, int64_t count, std::optional<int64_t> value) {
    Changes changes;
    for (int64_t id = first; id < first + count; ++id) changes.emplace_back(id, value);
    return changes;
  }

  // Writes the table as a separate process would, with its own version of the metadata.
  class Writer {
   public:
    Writer(Warehouse& warehouse, table::TableWriter::Options options)
        : table_(warehouse.environment, warehouse.name, warehouse.catalog.Load(warehouse.name, std::nullopt)),
          writer_(table_, std::move(options)) {
      writer_.Reshape(row_, {"id"}, {});
    }

    void Commit(const Changes& changes, const std::vector<table::Advance>& advances = {}) {
      Add(changes);
      writer_.Commit(advances);
    }
    void Spill(const Changes& changes) {
      Add(changes);
      if (table_.exists()) writer_.Spill();
    }

    // Its tail, with the positions of the rows that it replaces if `finds_replaced`.
    table::Tail MakeTail(bool finds_replaced) {
      if (finds_replaced) writer_.FindReplacedRows();
      return writer_.MakeTail();
    }

    void Add(const Changes& changes) {
      Json rows = Json::array();
      Json keys = Json::array();
      table::ChangeBatch batch;
      for (const auto& [id, value] : changes) {
        auto& step = batch.steps.emplace_back();
        (value ? step.row : step.old_key) = static_cast<int32_t>((value ? rows : keys).size());
        if (value) {
          rows.push_back({id, *value});
        } else {
          keys.push_back({id});
        }
      }
      batch.rows = BatchOf(row_, rows.dump());
      batch.old_keys = BatchOf(RowOf("id long"), keys.dump());
      writer_.Add(std::move(batch));
    }

   private:
    iceberg::Type row_ = RowOf("id long, value long");
    table::Table table_;
    table::TableWriter writer_;
  };

  Writer NewWriter(table::TableWriter::Options options = {}) { return {*this, std::move(options)}; }
  table::Table Load() const { return {environment, name}; }

  struct Found {
    Rows rows;
    table::ScanPlan plan;
    int64_t rows_read = 0;
  };
  // Scans for the rows that meet the condition `where`, in the snapshot `id` or else in the current one.
  Found Find(const std::string& where, std::optional<int64_t> id = {}) const {
    const table::Table table = Load();
    const iceberg::Type& row = table.metadata().schema().row;
    const iceberg::Predicate filter = where.empty() ? iceberg::Predicate() : ParsePredicate(where, row);
    return RunPlan(table,
                   table::ScanPlan::Of(table, id ? table.metadata().snapshots.at(*id).get() : table.current_snapshot(),
                                       filter, row),
                   filter);
  }
  static Found RunPlan(const table::Table& table, table::ScanPlan plan, const iceberg::Predicate& filter) {
    const iceberg::Type& row = table.metadata().schema().row;
    Found found{.plan = std::move(plan)};
    table::Scan scan(table, found.plan.tasks, {row, table::Filter::On(row, filter)});
    std::multiset<std::pair<int64_t, int64_t>> rows;
    scan.ForEach([&](const auto& scanned) {
      const BatchPtr live = scanned.LiveRows();
      const auto at = [&](int column, int64_t i) { return As<arrow::Int64Array>(*live->column(column)).Value(i); };
      for (int64_t i = 0; i < live->num_rows(); ++i) rows.emplace(at(0, i), at(1, i));
    });
    found.rows.insert_range(rows);
    found.rows_read = scan.counts().read;
    return found;
  }
  Rows Read(std::optional<int64_t> id = {}) const { return Find("", id).rows; }

  // Changes the metadata as another engine would, with no regard for meltrun's positions.
  void Tamper(const std::function<void(iceberg::TableMetadata&)>& edit) {
    const table::Table table = Load();
    iceberg::TableMetadata next = table.metadata();
    edit(next);
    Invariant(sql.Commit({{name, table.version(), next}}).outcome == catalog::Outcome::kCommitted);
  }
  void Set(const Properties& properties) {
    Tamper([&](iceberg::TableMetadata& table) { table.properties = Overlaid(table.properties, properties); });
  }
  void PartitionBy(const std::string& fields) {
    Tamper([&](iceberg::TableMetadata& table) {
      iceberg::PartitionSpec spec = iceberg::ParsePartitionSpec(fields, table.schema().row);
      for (iceberg::PartitionField& field : spec.fields) field.id = ++table.last_partition_id;
      spec.id = table.default_spec_id = static_cast<int>(table.specs.size());
      table.specs.push_back(spec);
    });
  }
  table::LiveFiles Files() const {
    const table::Table table = Load();
    return ListFiles(table, table.current_snapshot());
  }
  std::vector<std::string> Operations() const {
    const table::Table table = Load();
    std::vector<std::string> operations;
    for (const iceberg::Snapshot* snapshot : table.metadata().SnapshotsInOrder())
      operations.push_back(snapshot->summary.at("operation"));
    return operations;
  }
  int64_t snapshot_id() const { return Load().current_snapshot()->id; }
  void RollBackTo(int64_t id) {
    Tamper([&](iceberg::TableMetadata& table) { table.refs["main"].snapshot_id = id; });
  }

  TemporaryFolder folder;
  catalog::TableName name{"shop", "orders"};
  ManualClock clock;
  storage::LocalStore local;
  storage::MeteredStore store{local};
  catalog::SqlCatalog sql{catalog::OpenSqlite(folder.path / "catalog.db"), "default",
                          storage::LocalLocation(folder.path), store};
  MeddlingCatalog catalog{sql};
  ThreadPool pool{2};
  table::Environment environment{store, catalog, clock, pool, kGiB, folder.path / "cache", folder.path};
};

}  // namespace meltrun::test
