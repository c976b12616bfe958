#include "optimize/clean/cleaner.h"

#include "optimize/clean/retention.h"
#include "optimize/optimizer.h"
#include "testing/warehouse.h"

namespace meltrun::optimize {
namespace {

using namespace std::chrono_literals;
using iceberg::Snapshot;
using iceberg::TableMetadata;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* kAge = "history.expire.max-snapshot-age-ms";

// Snapshots 1 to `count`, one a minute, the last at time 0.
TableMetadata Chain(int64_t count, const std::map<int64_t, Properties>& summaries = {}) {
  TableMetadata table;
  for (int64_t id = 1; id <= count; ++id) {
    table.snapshots[id] = std::make_shared<Snapshot>(Snapshot{
        id, id - 1, id, (id - count) * 60'000, "", {}, summaries.contains(id) ? summaries.at(id) : Properties()});
    table.snapshot_log.push_back({0, id});
  }
  table.refs["main"] = {count};
  return table;
}

std::vector<int64_t> Kept(TableMetadata table, const Properties& properties) {
  PlanExpiry(table, CleaningPolicy::Of(properties).retention, 0, {}).ApplyTo(table);
  return {std::from_range, table.snapshots | std::views::keys};
}

TEST(Expiry, GoesByAgeAndCount) {
  const Properties ours = {{table::kShortHistoryProperty, "true"}};
  const std::vector<std::pair<Properties, size_t>> cases = {
      {{}, 2000},
      {ours, 720},
      {Overlaid(ours, {{kAge, "24h"}}), 1440},
      {{{kAge, "180000"}}, 3},
      {{{kAge, "180000"}, {"snapshot.keep.duration", "5min"}}, 5},
      {{{"snapshot.keep.duration", "720"}}, 720},
      {{{kAge, "0"}}, 1},
      {{{kAge, "9223372036854775807"}}, 2000},
      {{{kAge, "0"}, {"history.expire.min-snapshots-to-keep", "7"}}, 7},
      {{{"snapshot.keep.max-count", "100"}}, 100},
      {{{"snapshot.keep.max-count", "2"}}, 10},
  };
  for (const auto& [properties, count] : cases) EXPECT_EQ(Kept(Chain(2000), properties).size(), count);
  TableMetadata busy = Chain(2000);
  for (auto& [id, snapshot] : busy.snapshots)
    snapshot = std::make_shared<Snapshot>(Snapshot{id, id - 1, id, (id - 2000) * 1000});
  EXPECT_EQ(Kept(busy, ours).size(), 1000);
}

TEST(Expiry, KeepsEachWritersLastCheckpointAndAllAfterIt) {
  const auto flink = [](const char* job) {
    return Properties{{"flink.max-committed-checkpoint-id", "7"}, {"flink.job-id", job}};
  };
  const TableMetadata table = Chain(6, {{1, flink("a")}, {3, flink("a")}, {5, flink("b")}});
  EXPECT_THAT(Kept(table, {{kAge, "0"}}), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(Kept(table, {{kAge, "0"}, {"snapshot.keep.flink.checkpoint-retention", "2min"}}), ElementsAre(5, 6));
  EXPECT_THAT(Kept(Chain(3, {{2, {{"kafka.connect.offsets.control.group", "{}"}}}}), {{kAge, "0"}}), ElementsAre(2, 3));
}

TEST(Expiry, HonoursRefsAndLeavesNoGapInTheLog) {
  TableMetadata table = Chain(9);
  table.refs = {{"main", {8}},
                {"old", {1, "tag", {{"max-ref-age-ms", 1000}}}},
                {"kept", {2, "tag"}},
                {"audit", {5, "branch", {{"min-snapshots-to-keep", 2}}}}};
  table.snapshot_log.push_back({0, 8});
  EXPECT_THAT(Kept(table, {{kAge, "1min"}}), ElementsAre(2, 4, 5, 8, 9));
  PlanExpiry(table, CleaningPolicy::Of({{kAge, "0"}}).retention, 0, {}).ApplyTo(table);
  EXPECT_FALSE(table.refs.contains("old"));
  EXPECT_EQ(table.snapshot_log.size(), 1);
}

TEST(Tagging, MarksTheFirstSnapshotAfterEachPeriod) {
  TableMetadata table = Chain(200);  // From 20:41 on the last day of 1969.
  const auto tag = [&](int64_t now_minutes, const Properties& given) {
    Properties properties = {{"tag.auto-create.enabled", "true"}};
    for (const auto& [name, value] : given) properties["tag.auto-create." + name] = value;
    const auto planned = CleaningPolicy::Of(properties).tagging.and_then([&](const Tagging& tagging) {
      return PlanTag(table, tagging, now_minutes * 60'000);
    });
    return planned ? fmt::format("{} {}", planned->first, planned->second.snapshot_id) : "";
  };
  EXPECT_EQ(tag(5, {}), "tag-19691231 200");
  EXPECT_EQ(tag(5, {{"trigger.period", "monthly"}, {"tag-format", "'100% 'yyyy-MM"}}), "100% 1969-12 200");
  EXPECT_EQ(tag(5, {{"trigger.period", "hourly"}, {"trigger.offset.minutes", "10"}}), "tag-1969123122 150");
  EXPECT_EQ(tag(-5, {}), "");
  EXPECT_EQ(tag(-5, {{"trigger.max-delay.minutes", "0"}}), "tag-19691230 1");
  EXPECT_EQ(tag(5, {{"max-age-ms", "1000"}}), "");
  table.refs["tag-19691231"] = {1, "tag"};
  EXPECT_EQ(tag(5, {}), "");
}

class Cleaning : public testing::Test, public test::Warehouse {
 public:
  CleaningReport Clean(Cleaner::Options options = {}) {
    table::Table table = Load();
    return cleaner_.Clean(table, CleaningPolicy::Of(table.metadata().properties), std::move(options));
  }
  // The clock is set back for the tests, and the files' times are not.
  CleaningReport CleanOrphans() {
    clock.now_ms = std::max(clock.NowMs(), SystemClock().NowMs()) + Millis(4 * 24h).count();
    return Clean({.expires = false, .deletes_orphans = true});
  }

 private:
  Cleaner cleaner_;
};

TEST_F(Cleaning, KeepsEveryReachableFileAndNoOther) {
  test::Dice dice(4);
  std::map<int64_t, Rows> rows_at;
  NewWriter({.new_table = {.partition_by = "bucket(2, id)"}}).Commit(Span(0, 50, 0));
  Set({{kAge, "5s"}});
  for (int step = 0; step < 60; ++step) {
    table::Table table = Load();
    for (const auto& [id, snapshot] : table.metadata().snapshots) rows_at.try_emplace(id, Read(id));
    const int64_t any = table.metadata().SnapshotsInOrder()[dice.Below(std::ssize(table.metadata().snapshots))]->id;
    switch (clock.Sleep(1s); dice.Below(8)) {
      case 0: RollBackTo(any); break;
      case 1:
        Tamper([&](TableMetadata& next) {
          next.refs[std::to_string(step % 3)] = {any, step % 2 == 0 ? "tag" : "branch"};
        });
        break;
      case 2: Optimize(table); break;
      case 3: Clean(); break;
      default: NewWriter().Commit(Span(dice.Below(50), 1 + dice.Below(9), step));
    }
  }
  NewWriter().Commit(Span(0, 60, 0));
  clock.Sleep(5s);
  EXPECT_THAT(Clean().files_deleted, testing::Not(IsEmpty()));
  EXPECT_EQ(Clean().Describe(false), "");
  EXPECT_THAT(CleanOrphans().orphans_deleted, IsEmpty());
  const table::Table table = Load();
  EXPECT_LT(table.metadata().snapshots.size(), rows_at.size() / 2);
  for (const auto& [id, rows] : rows_at) EXPECT_TRUE(!table.metadata().snapshots.contains(id) || Read(id) == rows);
}

TEST_F(Cleaning, KeepsAFileThatWasRemovedAndAddedAgain) {
  NewWriter().Commit({{1, 1}});
  const iceberg::DataFile file = *Files().data[0];
  NewWriter().Commit({{1, std::nullopt}});
  Set({{kAge, "0"}});
  catalog.before_next_commit = [&] {
    table::Table table = Load();
    table::Commit(
        table, [&] { return table::Change{.metadata = table.metadata(), .added = {file}, .staged_ms = clock.now_ms}; });
  };
  EXPECT_EQ(Clean().snapshots_expired.size(), 1);
  EXPECT_EQ(Read(), (Rows{{1, 1}}));
}

TEST_F(Cleaning, DeletesNothingUnlessItsCommitIsKnownToHaveLanded) {
  NewWriter().Commit({{1, 1}});
  const int64_t first = snapshot_id();
  NewWriter().Commit({{1, 2}});
  Set({{kAge, "0"}});
  catalog.delays_next_commit = true;
  EXPECT_THAT([&] { Clean(); }, test::FailsWith("not known whether"));
  EXPECT_EQ(Read(first), (Rows{{1, 1}}));
}

TEST_F(Cleaning, DoesNotHideARollbackFromTheSource) {
  NewWriter().Commit({{1, 1}}, {{"source", {}, 1}});
  const int64_t first = snapshot_id();
  NewWriter().Commit({{2, 2}}, {{"source", 1, 2}});
  RollBackTo(first);
  Tamper([](TableMetadata& table) {  // Another engine's commit.
    const Snapshot& parent = *table.current_snapshot();
    table.snapshots[7] =
        std::make_shared<Snapshot>(Snapshot{7, parent.id, ++table.last_sequence_number, 0, parent.manifest_list});
    table.refs["main"] = {7};
    table.properties[kAge] = "0";
  });
  EXPECT_EQ(Clean().snapshots_expired.size(), 2);
  EXPECT_EQ(StoredPositions(Load())["source"], 1);
}

TEST_F(Cleaning, KeepsLongPositions) {
  for (const char letter : {'a', 'b'}) NewWriter().Commit({{1, 1}}, {{{letter}, {}, std::string(5000, letter)}});
  Set({{kAge, "0"}});
  Clean();
  CleanOrphans();
  EXPECT_EQ(StoredPositions(Load()).size(), 2);
}

TEST_F(Cleaning, DropsDanglingDeletesAndMergesManifests) {
  for (int64_t id = 0; id < 10; ++id) NewWriter({.deletes = table::DeleteMode::kEquality}).Commit({{id, 0}});
  NewWriter({.deletes = table::DeleteMode::kEquality}).Commit({{3, std::nullopt}});
  const Rows rows = Read();
  const CleaningReport report = Clean();
  EXPECT_EQ(std::pair(report.dangling_deletes, report.manifests_merged), std::pair(9L, 12L));
  const table::Table table = Load();
  EXPECT_EQ(table.Manifests(table.current_snapshot()).size(), 2);
  EXPECT_EQ(Read(), rows);
}

}  // namespace
}  // namespace meltrun::optimize
