// Sorting and indexing, as passes do them.
#include "base/meter.h"
#include "optimize/clean/cleaner.h"
#include "optimize/health.h"
#include "testing/optimizable.h"

namespace meltrun::optimize {
namespace {

class Layout : public testing::Test, public Optimizable {
 public:
  // New ids, with random values from `low` up to `high`.
  void Append(int64_t count, int64_t low = 0, int64_t high = 1'000'000) {
    Changes changes;
    for (; count > 0; --count) changes.emplace_back(next_id_++, low + dice_.Below(high - low));
    NewWriter().Commit(changes);
  }
  // Into about so many files.
  void Fill(int64_t rows, int64_t files) {
    Append(rows);
    Set({{"self-optimizing.target-size", std::to_string(1 + Files().data[0]->size_bytes / files)}});
  }
  table::RowOrder Linear(const std::string& text) const {
    return table::RowOrder::Linear(text, Load().metadata().schema().row);
  }
  table::RowOrder Z(const std::string& text) const { return table::RowOrder::Z(text, Load().metadata().schema().row); }
  int64_t FilesFor(const std::string& where) const { return std::ssize(Find(where).plan.tasks); }
  std::vector<storage::ObjectInfo> Sidecars() { return store.List(table::IndexesFolder(Load().metadata())); }

 private:
  test::Dice dice_{1};
  int64_t next_id_ = 0;
};

TEST_F(Layout, OnlyWhatNewRowsOverlapIsSortedAgain) {
  Fill(20'000, 20);
  const Options sort{.order = Linear("value")};
  EXPECT_GE(Do({}, sort).data_files_added, 20);
  EXPECT_LT(OrderStats::Of(Load(), Linear("value")).overlap, 0.2);

  Append(50, 20'000, 21'000);
  Append(50, 870'000, 871'000);
  EXPECT_EQ(OrderStats::Of(Load(), Linear("value")).unsorted_files, 2);
  EXPECT_LE(Do({}, sort).data_files_removed, 6);
  EXPECT_LT(OrderStats::Of(Load(), Linear("value")).overlap, 0.2);
  EXPECT_EQ(Do({}, sort).commits, 0);
}

TEST_F(Layout, ASortInPartsIsAsGoodAsAWholeOneAndCarriesLateDeletes) {
  for (int file = 0; file < 8; ++file) Append(5000);
  Set({{"self-optimizing.target-size", std::to_string(Files().data[0]->size_bytes / 8)},
       {"self-optimizing.max-task-size-bytes", std::to_string(2 * Files().data[0]->size_bytes)}});
  std::atomic<int> dealers = 0;
  elsewhere.before_task = [&](const Json& task) { dealers += task["kind"] == "deal" ? 1 : 0; };
  for (const table::RowOrder& order : {Linear("value desc"), Z("id, value")}) {
    Rows rows;
    Lineages lineage;
    catalog.before_next_commit = [&] {
      Changes deletes;
      for (int64_t id = order.is_z ? 1 : 0; id < 40'000; id += 97) deletes.emplace_back(id, std::nullopt);
      NewWriter().Commit(deletes);
      rows = Read();
      lineage = Lineage();
    };
    const Work work = Do({}, {.order = order, .executor = &elsewhere});
    EXPECT_EQ(work.deletes_carried, 413);
    EXPECT_GE(dealers.exchange(0), 3);
    EXPECT_EQ(Read(), rows);
    EXPECT_EQ(Lineage(), lineage);
    const int64_t files = std::ssize(Files().data);
    EXPECT_GE(files, 40);
    EXPECT_LE(FilesFor("value >= 500000 AND value < 510000"), order.is_z ? files / 4 : files / 100 + 3);
    for (int value = 0; value < 1'000'000 && !order.is_z; value += 49'999)
      EXPECT_LE(FilesFor(fmt::format("value = {}", value)), 1);
    EXPECT_LE(FilesFor("id >= 9000 AND id < 9400"), order.is_z ? files / 4 : files);
    EXPECT_EQ(Do({}, {.order = order}).commits, 0);
  }
  for (const storage::ObjectInfo& file : store.List(Load().metadata().DataFolder()))
    EXPECT_THAT(file.location, testing::Not(testing::ContainsRegex("trail$|-part")));
}

TEST_F(Layout, ASortByFewValuesIsDividedToo) {
  for (int file = 0; file < 8; ++file) Append(2000, 0, file == 7 ? 1000 : 1);
  Set({{"self-optimizing.target-size", std::to_string(Files().data[0]->size_bytes / 2)},
       {"self-optimizing.max-task-size-bytes", "1"}});
  std::atomic<int> sorts = 0;
  elsewhere.before_task = [&](const Json& task) { sorts += task["kind"] == "rewrite" ? 1 : 0; };
  const Rows rows = Read();
  Do({}, {.order = Linear("value"), .executor = &elsewhere});
  EXPECT_GE(sorts, 6);
  EXPECT_EQ(Read(), rows);
  EXPECT_LE(FilesFor("value = 500"), 1);
  EXPECT_EQ(Do({}, {.order = Linear("value")}).commits, 0);
}

TEST_F(Layout, ATaskThatFailsInAnyStageLeavesNoFiles) {
  for (int file = 0; file < 4; ++file) Append(2000);
  Set({{"self-optimizing.target-size", "5000"}, {"self-optimizing.max-task-size-bytes", "1"}});
  const int64_t stored = StoredDataFiles();
  for (const char* kind : {"sample", "deal", "rewrite"}) {
    std::atomic<int> tasks = 0;
    elsewhere.before_task = [&](const Json& task) {
      if (task["kind"] == kind && ++tasks == 2) throw ExecutorFailure("no worker");
    };
    EXPECT_THAT([&] { Do({}, {.order = Linear("value"), .executor = &elsewhere}); }, test::FailsWith("no worker"));
    EXPECT_EQ(StoredDataFiles(), stored) << kind;
  }
}

TEST_F(Layout, APlainPassDoesNotMergeSortedFilesForBeingALittleSmall) {
  Fill(20'000, 10);
  Do({}, {.order = Linear("value")});
  Set({{"self-optimizing.target-size", std::to_string(3 * Files().data[0]->size_bytes)},
       {"self-optimizing.fragment-ratio", "100"}});
  EXPECT_EQ(Do(Mode::kMajor).commits, 0);
  EXPECT_GT(Do(Mode::kMajor, {.order = Linear("value")}).data_files_sorted, 1);
}

TEST_F(Layout, AZOrderServesBothColumnsAndIsMendedLocally) {
  Fill(40'000, 100);
  const Options zorder{.order = Z("id, value")};
  const int64_t files = Do({}, zorder).data_files_added;
  EXPECT_GE(files, 100);
  for (int64_t percent = 0; percent < 100; percent += 7) {
    EXPECT_LE(FilesFor(fmt::format("id >= {} AND id < {}", 400 * percent, 400 * percent + 400)), files / 4);
    EXPECT_LE(FilesFor(fmt::format("value >= {} AND value < {}", 10'000 * percent, 10'000 * percent + 10'000)),
              files / 4);
  }
  NewWriter().Commit({{2000, 550'000}, {2001, 551'000}});
  EXPECT_THAT(Do({}, zorder).data_files_removed, testing::AllOf(testing::Ge(1), testing::Le(6)));
  EXPECT_EQ(Do({}, zorder).commits, 0);
}

TEST_F(Layout, AStandingOrderCopiesScatteredRowsOnlyAFewTimes) {
  Fill(20'000, 10);
  SortBy("value");
  Set({{"self-optimizing.minor.trigger.file-count", "1"}, {"self-optimizing.fragment-ratio", "2"}});
  EXPECT_EQ(Do({}, {.is_asked_for = false}).rows_written, 20'000);
  EXPECT_EQ(Files().data[0]->sort_order_id, 1);
  int64_t copied = 0;
  for (int commit = 0; commit < 30; ++commit) {
    Append(500);
    copied += Do({}, {.is_asked_for = false}).rows_written;
    EXPECT_LE(FilesFor("value = 123456"), 5);
  }
  EXPECT_LT(copied, 8 * 30 * 500);  // Sorting all each time would copy each 55 times.
  Do({}, {.order = Linear("value")});
  EXPECT_EQ(FilesFor("value = 123456"), 1);
}

TEST_F(Layout, DeletesThatLandDuringASpilledSortFindTheirRows) {
  Fill(30'000, 5);
  environment.memory_bytes = 512 * kKiB;
  environment.spill = std::make_shared<Spill>(0, folder.path);
  Rows rows;
  catalog.before_next_commit = [&] {
    NewWriter().Commit(Span(4000, 5000, std::nullopt));
    rows = Read();
  };
  EXPECT_EQ(Do({}, {.order = Z("value, id")}).deletes_carried, 5000);
  EXPECT_TRUE(Read() == rows);
}

TEST_F(Layout, AnIndexLeadsToTheFileAndItsRowsInAFewRequests) {
  for (int file = 0; file < 30; ++file) Append(file == 0 ? 20'000 : 300, 0, int64_t{1} << 50);
  Set({{"self-optimizing.fragment-ratio", "1000000000"}});
  const std::string where = fmt::format("value = {}", Read().find(10'000)->second);
  EXPECT_EQ(FilesFor(where), 30);
  Index(2);
  EXPECT_EQ(Find(where).plan.files_unindexed, 30);
  EXPECT_EQ(Do({}).data_files_indexed, 30);

  const table::Table table = Load();
  ListFiles(table, table.current_snapshot());
  const int64_t requests = ProcessUsage().store_requests();
  const iceberg::Type& row = table.metadata().schema().row;
  EXPECT_EQ(table::ScanPlan::Of(table, table.current_snapshot(), ParsePredicate(where, row), row).tasks.size(), 1);
  EXPECT_EQ(ProcessUsage().store_requests() - requests, 3);
  const Found found = Find(where);
  EXPECT_EQ(std::tuple(found.rows.size(), found.rows_read), std::tuple(1, 4096));
}

TEST_F(Layout, SidecarsStayFewAndGoWithTheirFiles) {
  Append(100);
  Set({{"self-optimizing.fragment-ratio", "1000000000"}});
  Index(2);
  for (int commit = 0; commit < 30; ++commit) {
    Append(100);
    EXPECT_EQ(Do({}).data_files_indexed, commit == 0 ? 2 : 1);
    EXPECT_LE(Sidecars().size(), 4);
  }
  EXPECT_EQ(Do(Mode::kFull).data_files_indexed, 1);
  EXPECT_EQ(Sidecars().size(), 1);
  NewWriter().Commit(Span(0, 3100, std::nullopt));
  table::Table table = Load();
  Cleaner().Clean(table, CleaningPolicy::Of({}), {});
  EXPECT_THAT(Sidecars(), testing::IsEmpty());
}

TEST_F(Layout, AMissingStaleOrDamagedSidecarCostsNoRowsAndIsReplaced) {
  for (int file = 0; file < 3; ++file) Append(1000);
  Set({{"self-optimizing.fragment-ratio", "1000000000"}});
  Index(1);
  Index(2);
  Do({});
  const std::string of_ids = store.Read(Sidecars()[0].location)->ToString();
  const std::string where = fmt::format("value = {}", Read().find(1500)->second);
  const Rows rows = Find(where).rows;
  const std::vector<std::function<void(const std::string&, std::string)>> harms = {
      [&](const std::string& location, const std::string&) { store.Delete(location); },
      [&](const std::string& location, const std::string&) { store.Put(location, of_ids); },
      [&](const std::string& location, const std::string& bytes) { store.Put(location, bytes.substr(0, 500)); },
      [&](const std::string& location, std::string bytes) { store.Put(location, bytes.replace(100, 50, 50, '\0')); },
  };
  for (const auto& harm : harms) {
    const std::string location = Sidecars()[1].location;
    harm(location, store.Read(location)->ToString());
    EXPECT_EQ(Find(where).rows, rows);
    EXPECT_EQ(FilesFor(where), 3);
    EXPECT_EQ(Do({}).data_files_indexed, 3);
    EXPECT_EQ(FilesFor(where), 1);
    EXPECT_EQ(Sidecars().size(), 2);
  }
}

TEST_F(Layout, AFileThatCannotBeReadKeepsNoOtherFromBeingIndexed) {
  for (int file = 0; file < 3; ++file) Append(1000);
  Set({{"self-optimizing.fragment-ratio", "1000000000"}, {"self-optimizing.execute.num-retries", "1"}});
  Index(1);
  Index(2);
  const std::string path = Files().data[1]->path;
  const BufferPtr bytes = store.Read(path);
  store.Put(path, "damaged");
  EXPECT_THAT([&] { Do({}); }, test::FailsWith(path));
  store.Put(path, std::string_view(*bytes));
  EXPECT_EQ(Find("value = 500000").plan.files_unindexed, 1);
}

}  // namespace
}  // namespace meltrun::optimize
