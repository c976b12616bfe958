#include "table/write/dead_rows.h"

#include "base/random.h"
#include "optimize/optimizer.h"
#include "testing/warehouse.h"

namespace meltrun::table {
namespace {

// Three data files, whose vectors share a Puffin file with the name that version 1 of the stored formats gave it.
class MisplacedVectors : public testing::Test, public test::Warehouse {
 public:
  MisplacedVectors() {
    for (const int64_t first : {0, 100, 200}) NewWriter().Commit(Span(first, 100, 0));
    NewWriter().Commit({{0, std::nullopt}, {100, std::nullopt}, {200, std::nullopt}});
    Set({{"self-optimizing.target-size", "8"}});
    Table table = Load();
    Change change{.metadata = table.metadata(), .staged_ms = clock.NowMs()};
    const std::string old_name = table.metadata().DataFolder() + "/" + RandomUuid() + "-deletes.puffin";
    for (const iceberg::FilePtr& vector : Files().deletes) {
      store.Put(old_name, std::string_view(*store.Read(vector->path)));
      change.removed.insert(vector->identity());
      change.added.emplace_back(*vector).path = old_name;
    }
    Commit(table, [&] { return change; });
  }

  int64_t CountMisplaced() const {
    return std::ranges::count_if(Files().deletes,
                                 [](const iceberg::FilePtr& file) { return IsMisplacedVector(*file); });
  }
};

TEST_F(MisplacedVectors, AreWrittenAgainByAnUpsertOfOtherRows) {
  EXPECT_EQ(CountMisplaced(), 2);
  NewWriter().Commit({{1000, 0}});
  EXPECT_EQ(CountMisplaced(), 0);
  EXPECT_EQ(Read().size(), 298);
}

TEST_F(MisplacedVectors, AreWrittenAgainByAPass) {
  Table table = Load();
  optimize::Optimize(table, {});
  EXPECT_EQ(CountMisplaced(), 0);
  EXPECT_EQ(Files().deletes.size(), 3);
  EXPECT_EQ(Read().size(), 297);
}

}  // namespace
}  // namespace meltrun::table
