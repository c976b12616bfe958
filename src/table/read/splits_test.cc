#include "table/read/splits.h"

#include "base/units.h"
#include "testing/support.h"

namespace meltrun::table {
namespace {

using namespace iceberg;

TEST(Splits, SharersOfDeletesStayTogetherAndTheLongestGoFirst) {
  const TableMetadata table = test::TableOf("id long, region long", "region");
  const auto task = [](int64_t region, int64_t mib, bool has_deletes, std::vector<int64_t> offsets = {}) {
    const Partition partition{0, {region}};
    FileTask own{std::make_shared<DataFile>(
        DataFile{.partition = partition, .size_bytes = mib * kMiB, .split_offsets = std::move(offsets)})};
    if (has_deletes) own.equality_deletes = {std::make_shared<DataFile>(DataFile{.partition = partition})};
    return own;
  };
  const std::vector tasks = {task(1, 1, true), task(2, 3, false), task(1, 4, true),
                             task(2, 7, false, {4, kMiB, 2 * kMiB})};
  const auto tasks_and_mib = [&](SplitOrder order) {
    std::string text;
    for (const Split& split : PlanSplits(table, tasks, order))
      text += fmt::format("{}:{} ", split.task, split.bytes / kMiB);
    return text;
  };
  EXPECT_EQ(tasks_and_mib(SplitOrder::kAsGiven), "0:1 2:4 1:3 3:2 3:5 ");
  EXPECT_EQ(tasks_and_mib(SplitOrder::kLongestFirst), "3:5 3:2 2:4 0:1 1:3 ");
}

}  // namespace
}  // namespace meltrun::table
