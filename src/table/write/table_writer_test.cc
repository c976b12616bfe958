#include "table/write/table_writer.h"

#include "optimize/optimizer.h"
#include "testing/warehouse.h"

namespace meltrun::table {
namespace {

using test::Warehouse;

// Writers of both kinds, an optimizer and rollbacks take turns and cut in on each other's commits, some of which
// are in rounds.
class History {
 public:
  explicit History(int seed)
      : dice_(seed),
        new_table_{.format_version = 2 + seed % 2, .partition_by = seed % 4 < 2 ? "" : "bucket(2, value)"},
        writer_(warehouse_, {.new_table = new_table_}) {
    if (seed % 3 == 0) warehouse_.environment.memory_bytes = 8 * kKiB;  // The key index spills at 16 rows.
  }

  void Step() {
    if (!states_.empty() && dice_.Below(3) == 0) warehouse_.catalog.before_next_commit = [this] { Interfere(); };
    dice_.Below(4) == 0 && !states_.empty() ? Optimize() : Write(writer_);
    warehouse_.catalog.before_next_commit = nullptr;
    ASSERT_EQ(warehouse_.Read(), model_);
  }

 private:
  void Interfere() {
    const int64_t choice = dice_.Below(4);
    if (choice == 0) return Optimize();
    if (choice == 1) {
      const auto& [snapshot_id, rows] = states_[dice_.Below(std::ssize(states_))];
      warehouse_.RollBackTo(snapshot_id);
      model_ = rows;
      return;
    }
    Warehouse::Writer other =
        warehouse_.NewWriter({.deletes = choice == 2 ? DeleteMode::kEquality : DeleteMode::kPosition});
    Write(other);
  }

  void Write(Warehouse::Writer& writer) {
    Warehouse::Changes changes = {{dice_.Below(60), 0}};
    for (int64_t left = dice_.Below(30); left > 0; --left) {
      changes.emplace_back(dice_.Below(60), dice_.Below(5) == 0 ? std::nullopt : std::optional(dice_.Below(1000)));
    }
    auto next = changes.begin();
    while (next != changes.end() && dice_.Below(3) == 0) {
      const auto first = std::exchange(next, next + 1 + dice_.Below(changes.end() - next));
      writer.Spill({first, next});
    }
    writer.Commit({next, changes.end()});
    for (const auto& [id, value] : changes) {
      model_.erase(id);
      if (value) model_.emplace(id, *value);
    }
    if (const Table table = warehouse_.Load(); table.current_snapshot() != nullptr)
      states_.emplace_back(warehouse_.snapshot_id(), model_);
  }

  void Optimize() {
    Table table = warehouse_.Load();
    optimize::Optimize(table, {.mode = optimize::Mode::kFull});
  }

  test::Dice dice_;
  Warehouse warehouse_;
  NewTable new_table_;
  Warehouse::Writer writer_;
  Warehouse::Rows model_;
  std::vector<std::pair<int64_t, Warehouse::Rows>> states_;
};

TEST(TableWriter, RandomHistoriesMatchAModel) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    History history(seed);
    for (int step = 0; step < 25; ++step) ASSERT_NO_FATAL_FAILURE(history.Step()) << "step " << step;
  }
}

TEST(TableWriter, ARestartReadsNoKeysThatTheCacheHolds) {
  Warehouse warehouse;
  warehouse.environment.memory_bytes = 64 * kKiB;
  Warehouse::Changes many;
  for (int64_t id = 0; id < 5000; ++id) many.emplace_back(id, 0);
  warehouse.NewWriter().Commit(many);
  const std::string data_file = CurrentTasks(warehouse.Load()).at(0).file->path;
  const BufferPtr bytes = warehouse.store.Read(data_file);

  warehouse.store.Delete(data_file);
  warehouse.NewWriter().Commit({{500, 1}});
  warehouse.store.Put(data_file, std::string_view(*bytes));
  EXPECT_EQ(warehouse.Read().size(), 5000);
  EXPECT_EQ(warehouse.Read().find(500)->second, 1);
}

TEST(TableWriter, AFileWhoseRowsAllDieGoesWithItsDeletes) {
  Warehouse warehouse;
  Warehouse::Writer writer = warehouse.NewWriter();
  for (const Warehouse::Changes& changes :
       std::vector<Warehouse::Changes>{{{1, 0}, {2, 0}}, {{1, 1}}, {{1, 2}, {2, 2}}}) {
    writer.Commit(changes);
  }
  const Table table = warehouse.Load();
  EXPECT_EQ(ListFiles(table, table.current_snapshot()).data.size(), 1);
  EXPECT_EQ(ListFiles(table, table.current_snapshot()).deletes.size(), 0);
}

TEST(TableWriter, AnUnchangedValueIsReadAgainOnEveryAttempt) {
  Warehouse warehouse;
  warehouse.NewWriter().Commit({{1, 10}, {2, 20}});
  Table table = warehouse.Load();
  TableWriter writer(table, {});
  const iceberg::Type row = test::RowOf("id long, value long");
  writer.Reshape(row, {"id"}, {});
  writer.Add({.rows = test::BatchOf(row, "[[1, null], [2, null]]"),
              .old_keys = test::BatchOf(test::RowOf("id long"), "[]"),
              .steps = {{.row = 0}, {.row = 1}},
              .unchanged = {{"value", {{0, true}, {1, true}}}}});
  warehouse.catalog.before_next_commit = [&] { warehouse.NewWriter().Commit({{1, 11}}); };
  writer.Commit({});
  EXPECT_EQ(warehouse.Read(), (Warehouse::Rows{{1, 11}, {2, 20}}));
}

TEST(TableWriter, LosingTheRaceToCreateTheTableLosesNoRow) {
  Warehouse warehouse;
  warehouse.catalog.before_next_commit = [&] {
    warehouse.NewWriter({.new_table = {.format_version = 2, .partition_by = "value"}}).Commit({{1, 0}, {2, 0}});
  };
  warehouse.NewWriter().Commit({{2, 1}, {3, 1}});
  EXPECT_EQ(warehouse.Read(), (Warehouse::Rows{{1, 0}, {2, 1}, {3, 1}}));
}

}  // namespace
}  // namespace meltrun::table
