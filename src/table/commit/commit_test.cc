#include "table/commit/commit.h"

#include "testing/warehouse.h"

namespace meltrun::table {
namespace {

using iceberg::TableMetadata;
using test::FailsWith;

class Committing : public testing::Test, public test::Warehouse {
 public:
  // Moves the source on by one, with a row of that number.
  int64_t Step(int64_t to) {
    NewWriter().Commit({{to, 0}}, {{"source", to == 1 ? Json() : Json(to - 1), to}});
    return snapshot_id();
  }
  Json Position() const { return StoredPositions(Load())["source"]; }

  int64_t CommitAsAnotherEngine() {
    Tamper([](TableMetadata& table) {
      iceberg::Snapshot next = *table.current_snapshot();
      next.parent_id = std::exchange(next.id, RandomPositiveInt64());
      next.sequence_number = ++table.last_sequence_number;
      next.summary.erase("meltrun.positions");
      table.snapshots[next.id] = std::make_shared<iceberg::Snapshot>(next);
      table.refs["main"].snapshot_id = next.id;
    });
    return snapshot_id();
  }
  void Expire(int64_t id) {
    Tamper([&](TableMetadata& table) { table.snapshots.erase(id); });
  }
};

TEST_F(Committing, TheFenceHoldsOnEveryAttempt) {
  Step(1);
  catalog.before_next_commit = [&] { Step(2); };
  EXPECT_THAT([&] { NewWriter().Commit({{9, 9}}, {{"source", 1, 2}}); }, FailsWith("another process has moved"));
  EXPECT_EQ(Read(), (Rows{{1, 0}, {2, 0}}));
}

TEST_F(Committing, ACommitThatLandsLateKeepsItsFilesAndIsNotRepeated) {
  Step(1);
  catalog.delays_next_commit = true;
  EXPECT_THAT([&] { NewWriter().Commit({{1, std::nullopt}, {2, 0}}, {{"source", 1, 2}}); },
              FailsWith("not known whether"));
  EXPECT_EQ(Position(), 1);
  catalog.before_next_commit = [&] { sql.Commit(catalog.delayed); };
  EXPECT_THAT([&] { Step(2); }, FailsWith("another process has moved"));
  EXPECT_EQ(Position(), 2);
  EXPECT_EQ(Read(), (Rows{{2, 0}}));
}

TEST_F(Committing, PositionsOutliveOtherEnginesCommitsAndExpiry) {
  const int64_t ours = Step(1);
  CommitAsAnotherEngine();
  EXPECT_EQ(Position(), 1);
  Expire(ours);
  EXPECT_EQ(Position(), 1);
  Step(2);
  EXPECT_EQ(Position(), 2);
}

TEST_F(Committing, PositionsFollowARollbackOrStop) {
  const int64_t first = Step(1);
  const int64_t theirs = CommitAsAnotherEngine();
  const int64_t second = Step(2);
  RollBackTo(theirs);
  EXPECT_EQ(Position(), 1);
  Expire(first);
  Expire(second);
  EXPECT_EQ(Position(), 1);
  Set({{"write.metadata.previous-versions-max", "1"}});
  EXPECT_THAT([&] { Position(); }, FailsWith("rolled back"));
}

TEST_F(Committing, AChangeThatForgetsLostPositionsStartsFromNone) {
  Step(1);
  Tamper([](TableMetadata& table) {
    Json property = Json::parse(table.properties["meltrun.positions"]);
    property.erase("sources");
    property["file"] = table.location + "/_meltrun/positions/gone.json.gz";
    table.properties["meltrun.positions"] = property.dump();
  });
  Table table = Load();
  EXPECT_EQ(PositionsUnlessLost(table), std::nullopt);
  Commit(table, [&] {
    return Change{.metadata = table.metadata(), .advances = {{"source", {}, 5}}, .forgets_positions = true};
  });
  EXPECT_EQ(Position(), 5);
}

TEST_F(Committing, ACommitThatMovesNoPositionCarriesThemToo) {
  const int64_t first = Step(1);
  NewWriter().Commit({{0, 0}});
  const int64_t carrier = snapshot_id();
  const int64_t second = Step(2);
  RollBackTo(carrier);
  Expire(first);
  Expire(second);
  EXPECT_EQ(Position(), 1);
}

TEST_F(Committing, ARollbackToBeforeAnyPositionStartsOver) {
  NewWriter().Commit({{0, 0}});
  const int64_t before = snapshot_id();
  Step(1);
  RollBackTo(before);
  EXPECT_EQ(Position(), Json());
}

TEST_F(Committing, AFileMissingFromASupersededSnapshotIsAConflict) {
  Step(1);
  const std::string superseded = Load().current_snapshot()->manifest_list;
  Writer writer = NewWriter();
  catalog.after_next_load = [&] {
    NewWriter().Commit({{2, 0}});
    store.Delete(superseded);
  };
  writer.Commit({{1, 1}});
  EXPECT_EQ(Read(), (Rows{{1, 1}, {2, 0}}));
  Writer other = NewWriter();  // The first remembers what it wrote.
  store.Delete(Load().current_snapshot()->manifest_list);
  EXPECT_THAT([&] { other.Commit({{1, 2}}); }, FailsWith("No such file"));
}

TEST_F(Committing, AWriterDoesNotReadBackItsOwnManifests) {
  Writer writer = NewWriter();
  writer.Commit({{1, 0}});
  const Table table = Load();
  const std::vector<std::string> written = {table.Manifests(table.current_snapshot()).at(0).path,
                                            table.current_snapshot()->manifest_list};
  store.DeleteAll(written);
  writer.Commit({{1, 1}});
  EXPECT_EQ(Read(), (Rows{{1, 1}}));
}

TEST_F(Committing, FilesStagedOverADayAgoAreRefused) {
  Step(1);
  Writer writer = NewWriter();
  catalog.after_next_load = [&] { clock.Sleep(std::chrono::hours(25)); };
  EXPECT_THAT([&] { writer.Commit({{2, 0}}); }, FailsWith("over a day ago"));
}

TEST_F(Committing, OneThatIsSlowToPrepareGetsItsTurnBesideAFastWriter) {
  Step(1);
  SystemClock real_time;
  const Environment real{store, sql, real_time, pool, kGiB, environment.cache_folder};
  std::atomic<int> fast_commits;
  const std::jthread fast([&](const std::stop_token& stop) {
    for (Table table(real, name); !stop.stop_requested(); ++fast_commits)
      Commit(table, [&] { return Change{.metadata = table.metadata()}; });
  });
  Table slow(real, name);
  int attempts = 0;
  Commit(slow, [&] {
    // The first attempt is sure to lose, and a later one would be too if the writer did not wait.
    const int before = fast_commits;
    for (int waited = 0; fast_commits < before + 2 && (attempts == 0 || waited < 20); ++waited)
      real_time.Sleep(Millis(10));
    Invariant(++attempts < 6);
    return Change{.metadata = slow.metadata()};
  });
  EXPECT_GT(attempts, 1);
}

TEST_F(Committing, SeveralTablesChangeTogetherOrNotAtAll) {
  Step(1);
  Table first = Load();
  name.table = "other";
  Step(1);
  Table second = Load();
  const auto advance_both = [&] {
    const auto change = [](const Table& table) {
      return Change{.metadata = table.metadata(), .advances = {{"source", 1, 2}}};
    };
    return TryCommit({{first, change(first)}, {second, change(second)}}).outcome;
  };
  CommitAsAnotherEngine();
  EXPECT_EQ(advance_both(), catalog::Outcome::kConflict);
  EXPECT_FALSE(first.Refresh());
  EXPECT_TRUE(second.Refresh());
  EXPECT_EQ(advance_both(), catalog::Outcome::kCommitted);
  EXPECT_EQ(Position(), 2);
  EXPECT_EQ(StoredPositions(Table(environment, first.name()))["source"], 2);
}

}  // namespace
}  // namespace meltrun::table
