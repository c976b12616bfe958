#include "optimize/optimizer.h"

#include "optimize/clean/cleaner.h"
#include "optimize/health.h"
#include "table/write/rewrite.h"
#include "testing/optimizable.h"

namespace meltrun::optimize {
namespace {

using iceberg::FilePtr;
using table::DeleteMode;
using test::FailsWith;
using testing::ElementsAre;

constexpr auto kGone = std::nullopt;
// With this, no file is a fragment or undersized, and none has too many dead rows.
Properties AllLarge() {
  return {{"self-optimizing.fragment-ratio", "1000000000"},
          {"self-optimizing.min-target-size-ratio", "0"},
          {"self-optimizing.major.trigger.duplicate-ratio", "1"}};
}

// For both format versions that meltrun writes.
class Optimizing : public testing::TestWithParam<int>, public Optimizable {
 public:
  Optimizing() {
    NewWriter({.new_table = {.format_version = GetParam()}}).Commit({{1, 0}, {2, 0}, {3, 0}});
    NewWriter().Commit({{1, 1}, {4, 1}});
    Set({{"self-optimizing.execute.num-retries", "0"}});
  }
  void AllowRetries() { Set({{"self-optimizing.execute.num-retries", "5"}}); }
};
INSTANTIATE_TEST_SUITE_P(Version, Optimizing, testing::Values(2, 3));

TEST_P(Optimizing, EqualityDeletesThatLandMeanwhileApplyToTheOutput) {
  catalog.before_next_commit = [&] { CommitByEquality({{2, kGone}}); };
  EXPECT_EQ(Do(Mode::kFull).data_files_removed, 2);
  EXPECT_EQ(Files().deletes.size(), 1);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 1}}));
}

TEST_P(Optimizing, PositionDeletesThatLandMeanwhileAreCarriedOntoTheOutput) {
  catalog.before_next_commit = [&] {
    NewWriter().Commit({{2, kGone}});
    catalog.before_next_commit = [&] { NewWriter().Commit({{4, 2}}); };
  };
  const Work work = Do(Mode::kFull);
  EXPECT_EQ(std::tuple(work.commits, work.rows_written, work.deletes_carried), std::tuple(1, 4, 2));
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 2}}));
  ASSERT_EQ(Files().deletes.size(), 1);
  EXPECT_EQ(Files().deletes[0]->sequence_number, Load().current_snapshot()->sequence_number);
}

TEST_P(Optimizing, CarriedDeletesFollowARollbackBetweenAttempts) {
  const int64_t start = snapshot_id();
  catalog.before_next_commit = [&] {
    NewWriter().Commit({{2, kGone}});
    catalog.before_next_commit = [&] {
      RollBackTo(start);
      NewWriter().Commit({{3, kGone}});
    };
  };
  EXPECT_EQ(Do(Mode::kFull).deletes_carried, 1);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {2, 0}, {4, 1}}));
}

TEST_P(Optimizing, AnInputThatAWriterEmptiesDoesNotUndoTheRewrite) {
  catalog.before_next_commit = [&] { NewWriter().Commit({{2, 5}, {3, kGone}}); };
  EXPECT_EQ(Do(Mode::kFull).data_files_removed, 1);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {2, 5}, {4, 1}}));
}

TEST_P(Optimizing, OfTwoRewritesOfTheSameFilesOneLeavesNothingBehind) {
  const int64_t stored = StoredDataFiles();
  catalog.before_next_commit = [&] { Do(Mode::kFull); };
  EXPECT_EQ(Do(Mode::kFull).commits, 0);
  EXPECT_EQ(StoredDataFiles(), stored + 1);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {2, 0}, {3, 0}, {4, 1}}));
}

TEST_P(Optimizing, AConversionIsADeleteAndRewritesNothing) {
  Set(AllLarge());
  CommitByEquality({{2, kGone}});
  const int64_t data_files = std::ssize(Files().data);
  EXPECT_EQ(Do(Mode::kMinor).bytes_written, 0);
  EXPECT_EQ(Operations().back(), "delete");
  EXPECT_EQ(std::ssize(Files().data), data_files);
  EXPECT_THAT(
      Files().deletes,
      ElementsAre(testing::Pointee(testing::Field(&iceberg::DataFile::content, iceberg::Content::kPositionDeletes))));
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 1}}));
}

TEST_P(Optimizing, AConversionKeepsPositionDeletesThatLandMeanwhile) {
  Set(AllLarge());
  CommitByEquality({{1, kGone}, {4, 4}});
  NewWriter().Commit(Span(10, 3, 0));
  CommitByEquality({{10, kGone}});
  catalog.before_next_commit = [&] { NewWriter().Commit({{11, kGone}}); };
  Do(Mode::kMinor);
  EXPECT_EQ(Read(), (Rows{{2, 0}, {3, 0}, {4, 4}, {12, 0}}));
}

TEST_P(Optimizing, AConversionWhoseTargetIsRewrittenMeanwhileKeepsTheEqualityDeletes) {
  // A rewrite reads the table, and commits only once the delete has landed and been converted, but not committed.
  table::Table early = Load();
  const auto inputs = CurrentTasks(early);
  const auto outputs = RewriteFiles(early, inputs, {early.metadata()}).outputs;
  const int64_t start = early.current_snapshot()->sequence_number;
  Set(AllLarge());
  CommitByEquality({{2, kGone}});
  catalog.before_next_commit = [&] {
    table::Commit(early, [&] {
      table::Change change{
          .metadata = early.metadata(), .added = outputs, .rewrites_sequence_number = start, .staged_ms = clock.now_ms};
      for (const table::FileTask& input : inputs) change.removed.insert(input.file->path);
      DropUnusedDeletes(early, change);
      return change;
    });
  };
  EXPECT_EQ(Do(Mode::kMinor).commits, 0);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 1}}));
}

TEST_P(Optimizing, ARewriteCarriesDeletesThatWereConvertedMeanwhile) {
  catalog.before_next_commit = [&] {
    Set(AllLarge());
    CommitByEquality({{2, kGone}});
    Do(Mode::kMinor);
  };
  EXPECT_EQ(Do(Mode::kFull).deletes_carried, 1);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 1}}));
}

TEST_P(Optimizing, NeitherARewriteNorAConversionCommitsAfterARollback) {
  Set(AllLarge());
  const int64_t before_delete = snapshot_id();
  for (const Mode mode : {Mode::kMinor, Mode::kFull}) {
    CommitByEquality({{2, kGone}});
    catalog.before_next_commit = [&] { RollBackTo(before_delete); };
    EXPECT_THAT([&] { Do(mode); }, FailsWith("undid the work"));
    EXPECT_EQ(Read(), (Rows{{1, 1}, {2, 0}, {3, 0}, {4, 1}}));
  }
  AllowRetries();
  CommitByEquality({{2, kGone}});
  catalog.before_next_commit = [&] { RollBackTo(before_delete); };
  EXPECT_EQ(Do(Mode::kFull).rows_written, 4);
}

TEST_P(Optimizing, ExpiryKeepsTheStartingSnapshotWhileItRuns) {
  const auto expire = [&] {
    table::Table table = Load();
    return Cleaner()
        .Clean(table, CleaningPolicy::Of({{"history.expire.max-snapshot-age-ms", "0"}}), {})
        .snapshots_expired.size();
  };
  catalog.before_next_commit = [&] {
    NewWriter().Commit({{2, kGone}});
    NewWriter().Commit({{5, 5}});
    EXPECT_EQ(expire(), 1);
  };
  EXPECT_EQ(Do(Mode::kFull).commits, 1);
  EXPECT_EQ(expire(), 3);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 1}, {5, 5}}));
}

TEST_P(Optimizing, ACommitThatLandsLateKeepsItsFilesAndIsNotRepeated) {
  catalog.delays_next_commit = true;
  EXPECT_THAT([&] { Do(Mode::kFull); }, FailsWith("not known whether"));
  catalog.before_next_commit = [&] { sql.Commit(catalog.delayed); };
  EXPECT_EQ(Do(Mode::kFull).commits, 0);
  EXPECT_THAT(Operations(), ElementsAre("append", "overwrite", "replace"));
  EXPECT_EQ(History::Of(Load().metadata()).entries.size(), 1);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {2, 0}, {3, 0}, {4, 1}}));
}

TEST_P(Optimizing, ACatalogErrorIsShownAndLeavesNoFiles) {
  const int64_t stored = StoredDataFiles();
  const auto fail = [] { throw Error("the catalog is down"); };
  catalog.before_next_commit = fail;
  EXPECT_THAT([&] { Do(Mode::kFull); }, FailsWith("is down"));
  EXPECT_EQ(StoredDataFiles(), stored);
  AllowRetries();
  catalog.before_next_commit = fail;
  std::string shown;
  EXPECT_EQ(Do(Mode::kFull, {.on_retry = [&](const std::string& failure) { shown = failure; }}).commits, 1);
  EXPECT_EQ(shown, "the catalog is down");
}

TEST_P(Optimizing, AStopLeavesNoFiles) {
  const int64_t stored = StoredDataFiles();
  const std::stop_source stop;
  EXPECT_EQ(Do(Mode::kFull, {.stop = stop.get_token(), .on_progress = [&](auto...) { stop.request_stop(); }}).commits,
            0);
  EXPECT_EQ(StoredDataFiles(), stored);
}

TEST_P(Optimizing, AFailingPartitionHoldsUpNoOtherAndKeepsItsDeletes) {
  PartitionBy("value");
  Do(Mode::kFull);
  CommitByEquality({{2, kGone}, {4, kGone}});
  const std::string lost = Files().data[0]->path;
  const BufferPtr bytes = store.Read(lost);
  store.Delete(lost);
  EXPECT_THAT([&] { Do(Mode::kFull); }, FailsWith(lost.substr(7)));
  EXPECT_EQ(Operations().back(), "replace");
  EXPECT_EQ(Files().deletes.size(), 1);
  store.Put(lost, std::string_view(*bytes));
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}}));
}

TEST_P(Optimizing, OldPartitionsMoveToTheCurrentSpecWithTheirLateDeletes) {
  PartitionBy("value");
  catalog.before_next_commit = [&] { NewWriter().Commit({{3, kGone}, {1, kGone}}); };
  EXPECT_EQ(Do(Mode::kFull).data_files_added, 2);
  EXPECT_EQ(Files().data.at(0)->partition.spec_id, 1);
  EXPECT_EQ(Read(), (Rows{{2, 0}, {4, 1}}));
}

TEST_P(Optimizing, RowsThatCannotBeWrittenAreFreed) {
  PartitionBy("value");
  Set({{"write.data.path", storage::LocalLocation(folder.path / "catalog.db" / "data")}});
  const int64_t held = arrow::default_memory_pool()->bytes_allocated();
  EXPECT_THAT([&] { Do(Mode::kFull); }, FailsWith("catalog.db"));
  EXPECT_EQ(arrow::default_memory_pool()->bytes_allocated(), held);
}

TEST_P(Optimizing, RowsThatChangeTheirSpecAreReachedByTheSameDeletes) {
  PartitionBy("value");
  Do(Mode::kFull);
  PartitionBy("truncate(10, value)");
  AllowRetries();
  catalog.before_next_commit = [&] {
    DeleteWithin({1, {int64_t{0}}}, 2);
    DeleteWithin({2, {int64_t{0}}}, 4);  // The row is not in this partition yet.
  };
  Do(Mode::kFull);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 1}}));
  EXPECT_THAT(Files().deletes, testing::IsEmpty());
}

TEST_P(Optimizing, AFileThatIsListedTwiceKeepsBothCopies) {
  table::Table table = Load();
  const iceberg::DataFile again = *Files().data[1];
  CommitByEquality({{4, kGone}});
  table::Commit(
      table, [&] { return table::Change{.metadata = table.metadata(), .added = {again}, .staged_ms = clock.now_ms}; });
  const Rows rows = {{1, 1}, {1, 1}, {2, 0}, {3, 0}, {4, 1}};
  ASSERT_EQ(Read(), rows);
  for (const Mode mode : {Mode::kMinor, Mode::kMajor, Mode::kFull}) {
    Do(mode);
    EXPECT_EQ(Read(), rows);
  }
}

TEST(OptimizingBesideAWriter, ItsOutputIsIndexedBeforeItCommits) {
  Optimizable warehouse;
  auto writer = warehouse.NewWriter();
  for (const int64_t first : {0, 30'000}) writer.Commit(warehouse.Span(first, 30'000, 0));
  warehouse.Do(Mode::kFull);
  const std::string output = warehouse.Files().data.at(0)->path;
  const BufferPtr bytes = warehouse.store.Read(output);
  warehouse.store.Delete(output);  // So the writer fails if it has to read it.
  writer.Commit({{7, 1}, {59'999, kGone}});
  warehouse.store.Put(output, std::string_view(*bytes));
  const auto rows = warehouse.Read();
  EXPECT_EQ(std::tuple(rows.size(), rows.count(7), rows.find(7)->second), std::tuple(59'999, 1, 1));
}

TEST(OptimizingAgainAndAgain, CopiesEachRowOnlyAFewTimes) {
  Optimizable warehouse;
  auto writer =
      warehouse.NewWriter({.new_table = {.properties = {{"self-optimizing.minor.trigger.file-count", "2"},
                                                        {"write.parquet.compression-codec", "uncompressed"}}}});
  test::Dice dice(1);
  Work work;
  for (int64_t commit = 0; commit < 40; ++commit) {
    auto changes = warehouse.Span(commit * 300, 300, 0);
    for (auto& [id, value] : changes) value = dice.AnyInteger();
    writer.Commit(changes);
    work += warehouse.Do({}, {.is_asked_for = false});
  }
  EXPECT_LE(work.rows_written, 6 * 40 * 300);  // Merging all fragments each time would make it 20.
  EXPECT_LE(warehouse.Files().data.size(), 5);
  EXPECT_THAT(History::Of(warehouse.Load().metadata()).WriteAmplification(warehouse.Files().data),
              testing::DoubleNear(4, 2.5));
}

class RandomTable : public testing::TestWithParam<int>, public Optimizable {
 public:
  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[dice_.Below(std::ssize(choices))];
  }

  void Write() {
    Changes changes;
    const int64_t first = dice_.Below(400);
    for (int64_t count = OneOf({1, 5, 40, 400}), width = OneOf({20, 600}); count > 0; --count)
      changes.emplace_back(first + dice_.Below(width),
                           dice_.Below(4) == 0 ? kGone : std::optional(dice_.Below(1'000'000)));
    NewWriter({.deletes = OneOf({DeleteMode::kPosition, DeleteMode::kEquality}),
               .new_table = {OneOf({2, 3}), OneOf({"", "bucket(3, id)"})}})
        .Commit(changes);
  }

  void Change() {
    const std::vector<FilePtr> files = Files().data;
    if (dice_.Below(12) == 0) return PartitionBy(OneOf({"bucket(2, value)", "truncate(300, id)"}));
    if (dice_.Below(6) == 0 && !files.empty())
      return DeleteWithin(files[dice_.Below(std::ssize(files))]->partition, dice_.Below(600));
    Write();
  }

  void ChoosePolicy() {
    Set({{"self-optimizing.target-size", OneOf({"2500", "6000", "100000"})},
         {"self-optimizing.max-task-size-bytes", OneOf({"1", "100000"})},
         {"self-optimizing.fragment-ratio", OneOf({"2", "8"})},
         {"self-optimizing.minor.trigger.file-count", OneOf({"1", "3", "12"})},
         {"self-optimizing.minor.trigger.interval", OneOf({"-1", "0", "1h"})},
         {"self-optimizing.full.trigger.interval", OneOf({"-1", "-1", "0"})},
         {"self-optimizing.full.rewrite-all-files", OneOf({"true", "false"})},
         {"self-optimizing.filter", OneOf({"", "", "id < 200"})},
         {"self-optimizing.zorder", OneOf({"", "", "", "id, value"})},
         {"write.parquet.bloom-filter-enabled.column.value", OneOf({"true", "false"})}});
    if (dice_.Below(3) == 0) SortBy(OneOf({"", "value desc", "truncate(50, id), value", "bucket(3, value), id"}));
    if (dice_.Below(4) == 0) Index(OneOf({1, 2}));
    environment.memory_bytes = OneOf({64 * kKiB, kGiB});
    environment.spill = std::make_shared<Spill>(environment.memory_bytes / 64, folder.path);
  }

  std::optional<table::RowOrder> ChooseOrder() {
    const iceberg::Type row = Load().metadata().schema().row;
    return OneOf<std::optional<table::RowOrder>>(
        {{}, {}, {}, table::RowOrder::Linear("value", row), table::RowOrder::Z("value, id", row)});
  }

  void ExpectLookupsToAgreeWith(const Rows& rows) {
    if (rows.empty()) return;
    const auto any = [&] { return *std::next(rows.begin(), dice_.Below(std::ssize(rows))); };
    const auto [id, value] = any();
    const auto other = any().second;
    const auto expect = [&](const std::string& filter, auto matches) {
      EXPECT_EQ(Find(filter).rows, Rows(std::from_range, rows | std::views::filter(matches))) << filter;
    };
    expect(fmt::format("value IN ({}, {}, -1)", value, other),
           [&](auto row) { return row.second == value || row.second == other; });
    expect(fmt::format("id = {} OR value = {}", id, other),
           [&](auto row) { return row.first == id || row.second == other; });
    expect(fmt::format("id = {} AND value = {}", id, value),
           [&](auto row) { return row.first == id && row.second == value; });
    expect(fmt::format("value = {} OR id < 30", value),
           [&](auto row) { return row.second == value || row.first < 30; });
  }

 protected:
  test::Dice dice_{static_cast<uint64_t>(GetParam())};
};
INSTANTIATE_TEST_SUITE_P(Seed, RandomTable, testing::Range(0, test::SeedCount(12)));

TEST_P(RandomTable, NoPassChangesARowAndASecondDoesNothing) {
  Write();
  for (int pass = 0; pass < 5; ++pass) {
    for (int64_t changes = 1 + dice_.Below(6); changes > 0; --changes) Change();
    ChoosePolicy();
    const auto mode = OneOf<std::optional<Mode>>({{}, {}, Mode::kMinor, Mode::kMajor, Mode::kFull});
    const Options options{.order = ChooseOrder(),
                          .is_asked_for = mode || dice_.Below(2) == 0,
                          .executor = OneOf<Executor*>({nullptr, &elsewhere})};
    const bool has_lineage = Load().metadata().format_version == 3;
    Rows rows;
    Lineages lineage;
    const auto remember = [&] {
      rows = Read();
      if (has_lineage) lineage = Lineage();
    };
    remember();
    ExpectLookupsToAgreeWith(rows);
    if (dice_.Below(2) == 0) {
      catalog.before_next_commit = [&] {
        Change();
        Change();
        remember();
      };
      Do(mode, options);
      catalog.before_next_commit = nullptr;
      ASSERT_EQ(Read(), rows);
    }
    Do(mode, options);
    ASSERT_EQ(Read(), rows);
    ASSERT_TRUE(!has_lineage || Lineage() == lineage);
    ExpectLookupsToAgreeWith(rows);
    table::Table table = Load();
    const PassReport again =
        Optimize(table, {.mode = mode, .order = options.order, .is_asked_for = options.is_asked_for});
    ASSERT_EQ(again.work.commits + again.work.index_bytes_written, 0) << again.work.Describe();
    ASSERT_TRUE(again.plans.empty()) << again.plans[0].reason;
    ASSERT_TRUE(mode != Mode::kFull || !table.metadata().Property(kFilterProperty).empty() || Files().deletes.empty());
  }
}

TEST(Health, FallsWithEachFlawAndIsRestoredByAFullPass) {
  Optimizable warehouse;
  const auto health = [&] { return Health::Of(warehouse.Load(), Policy::Of({})); };
  warehouse.NewWriter().Commit(warehouse.Span(0, 100, 0));
  EXPECT_EQ(health().score, 100);
  warehouse.NewWriter().Commit(warehouse.Span(0, 25, kGone));
  EXPECT_EQ(health().score, 90);
  warehouse.CommitByEquality(warehouse.Span(50, 25, 1));
  EXPECT_EQ(health().flaws.size(), 3);
  EXPECT_EQ(health().score, 100 - 2 - 16 - 8);
  warehouse.Do(Mode::kFull);
  EXPECT_EQ(health().score, 100);
}

}  // namespace
}  // namespace meltrun::optimize
