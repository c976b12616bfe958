#include "optimize/optimizer.h"

#include "table/read/plan.h"
#include "testing/warehouse.h"

namespace meltrun::optimize {
namespace {

using table::DeleteMode;

class Optimizing : public testing::Test, public test::Warehouse {
 public:
  Optimizing() {
    NewWriter().Commit({{1, 0}, {2, 0}, {3, 0}});
    NewWriter().Commit({{1, 1}, {4, 1}});
  }

  Report Optimize() const {
    table::Table table = Load();
    return OptimizeFully(table);
  }
  table::LiveFiles Files() const {
    const table::Table table = Load();
    return ListFiles(table, table.current_snapshot());
  }
};

TEST_F(Optimizing, EqualityDeletesThatLandMeanwhileApplyToTheOutput) {
  catalog.before_next_commit = [&] { NewWriter({.deletes = DeleteMode::kEquality}).Commit({{2, std::nullopt}}); };
  EXPECT_EQ(Optimize().data_files_removed, 2);
  EXPECT_EQ(Files().deletes.size(), 1);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 1}}));
}

TEST_F(Optimizing, PositionDeletesThatLandMeanwhileStayDeleted) {
  catalog.before_next_commit = [&] { NewWriter().Commit({{2, std::nullopt}}); };
  EXPECT_EQ(Optimize().commits, 1);
  EXPECT_EQ(Files().deletes.size(), 0);
  EXPECT_EQ(Read(), (Rows{{1, 1}, {3, 0}, {4, 1}}));
}

TEST_F(Optimizing, ARollbackMeanwhileBringsItsRowsBack) {
  NewWriter({.deletes = DeleteMode::kEquality}).Commit({{2, std::nullopt}});
  const int64_t before_delete = Load().current_snapshot()->parent_id.value_or(0);
  catalog.before_next_commit = [&] { RollBackTo(before_delete); };
  Optimize();
  EXPECT_EQ(Read(), (Rows{{1, 1}, {2, 0}, {3, 0}, {4, 1}}));
}

TEST_F(Optimizing, OldPartitionsMoveToTheCurrentSpec) {
  Tamper([](iceberg::TableMetadata& table) {
    table.specs.push_back({1, iceberg::ParsePartitionSpec("value", table.schema().row).fields});
    table.default_spec_id = 1;
  });
  const Rows before = Read();
  EXPECT_EQ(Optimize().data_files_added, 2);
  EXPECT_EQ(Files().data.at(0)->partition.spec_id, 1);
  EXPECT_EQ(Read(), before);
  EXPECT_EQ(Optimize().commits, 0);
}

}  // namespace
}  // namespace meltrun::optimize
