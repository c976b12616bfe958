#include "table/live/tail_overlay.h"
#include "table/live/tail_page.h"
#include "testing/warehouse.h"

namespace meltrun::table {
namespace {

using test::Warehouse;

TailPage SentAndReceived(const TailPage& page) { return TailPage::Decode(arrow::Buffer::FromString(page.Encode())); }

// A reader that fetches a tail in pages, and goes on where it left off.
struct PagingReader {
  Warehouse::Rows Read(const Table& table, const Tail& tail, int64_t page_bytes, const std::string& where = "") {
    do {
      const TailPage page = SentAndReceived(TailPage::Of(tail, fetched, page_bytes));
      overlay.Apply(table, page.tail.schema, page.tail.changes, page.tail.replaced.get());
      fetched = page.end();
      if (page.tail.replaced && fetched == page.total_size) overlay.SetReplaced({page.tail.replaced});
    } while (fetched < tail.changes.size());
    const iceberg::Predicate filter =
        where.empty() ? iceberg::Predicate() : ParsePredicate(where, table.metadata().schema().row);
    return Warehouse::RunPlan(table, overlay.Plan(table, filter), filter).rows;
  }

  TailOverlay overlay;
  int64_t fetched = 0;
};

TEST(Tails, ReplaceAndDeleteCommittedRowsAndLeaveTheSnapshotAlone) {
  Warehouse warehouse;
  Warehouse::Writer writer = warehouse.NewWriter();
  writer.Commit(Warehouse::Span(1, 3, 0));
  writer.Add({{1, 7}, {2, std::nullopt}, {4, 8}});
  for (const bool finds_replaced : {false, true}) {
    const Tail tail = writer.MakeTail(finds_replaced);
    EXPECT_EQ(tail.replaced != nullptr, finds_replaced);
    EXPECT_EQ(PagingReader().Read(warehouse.Load(), tail, kMiB), (Warehouse::Rows{{1, 7}, {3, 0}, {4, 8}}));
    EXPECT_EQ(PagingReader().Read(warehouse.Load(), tail, kMiB, "value = 0"), (Warehouse::Rows{{3, 0}}));
  }
  EXPECT_EQ(warehouse.Read(), (Warehouse::Rows{{1, 0}, {2, 0}, {3, 0}}));
}

TEST(Tails, StayAsTheyWereWhileTheWriterGoesOn) {
  Warehouse warehouse;
  Warehouse::Writer writer = warehouse.NewWriter();
  writer.Commit({{1, 0}});
  writer.Add({{1, 1}});
  const Table table = warehouse.Load();
  const Tail tail = writer.MakeTail(/*finds_replaced=*/true);
  for (int64_t value = 2; value < 50; ++value) writer.Add({{1, value}});
  EXPECT_EQ(writer.MakeTail(/*finds_replaced=*/true).id, tail.id);
  writer.Commit({{2, 2}});
  EXPECT_NE(writer.MakeTail(/*finds_replaced=*/true).id, tail.id);
  EXPECT_EQ(PagingReader().Read(table, tail, kMiB), (Warehouse::Rows{{1, 1}}));
}

// The writer merges small batches between the reads, so a reader often goes on from the middle of one.
TEST(Tails, ReadByIncrementsEqualAModelAndTheCommit) {
  for (int seed = test::FirstSeed(); seed < test::FirstSeed() + test::SeedCount(20); ++seed) {
    test::Dice dice(seed);
    Warehouse warehouse;
    Warehouse::Writer writer =
        warehouse.NewWriter({.deletes = dice.Among({DeleteMode::kPosition, DeleteMode::kEquality})});
    const int64_t spacing = dice.Among({int64_t{1}, int64_t{-1'000'000}});  // Dense keys have a lookup of their own.
    for (int64_t n = 0; n < 20; ++n) writer.Add({{n * spacing, 0}});
    writer.Commit({});
    Warehouse::Rows model = warehouse.Read();
    const Table table = warehouse.Load();
    PagingReader reader;
    for (int round = 0; round < 60; ++round) {
      Warehouse::Changes changes;
      for (int64_t left = 1 + dice.Below(4); left > 0; --left) {
        const auto& [id, value] = changes.emplace_back(
            dice.Below(30) * spacing, dice.Below(4) == 0 ? std::nullopt : std::optional(dice.Below(100)));
        model.erase(id);
        if (value) model.emplace(id, *value);
      }
      writer.Add(changes);
      if (dice.Below(5) != 0) continue;
      const Tail tail = writer.MakeTail(/*finds_replaced=*/dice.Below(2) == 0);
      ASSERT_EQ(reader.Read(table, tail, dice.Among({int64_t{1}, kMiB})), model) << "seed " << seed;
    }
    EXPECT_LT(writer.MakeTail(/*finds_replaced=*/false).changes.batches().size(), 20);
    writer.Commit({});
    ASSERT_EQ(warehouse.Read(), model) << "seed " << seed;
  }
}

TEST(TailPages, ThatAreCutShortAreRefused) {
  Warehouse warehouse;
  Warehouse::Writer writer = warehouse.NewWriter();
  writer.Commit({{1, 0}});
  writer.Add({{1, 1}, {2, std::nullopt}});
  const std::string bytes = TailPage::Of(writer.MakeTail(/*finds_replaced=*/true), 0, kMiB).Encode();
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(TailPage::Decode(arrow::Buffer::FromString(bytes.substr(0, size))), Error) << size;
}

}  // namespace
}  // namespace meltrun::table
