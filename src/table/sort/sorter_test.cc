#include "table/sort/sorter.h"

#include <fmt/format.h>

#include "table/sort/row_permutation.h"
#include "table/sort/z_curve.h"
#include "testing/warehouse.h"

namespace meltrun::table {
namespace {

using iceberg::Type;

SortKeys KeysFor(const std::string& type, const std::string& order, const std::string& values) {
  const Type row = test::RowOf("v " + type);
  const SchemaPtr schema = ToArrow(row);
  const ArrayPtr column = Unwrap(arrow::json::ArrayFromJSONString(schema->field(0)->type(), values));
  return SortKeysOf(*arrow::RecordBatch::Make(schema, column->length(), {column}), row, ParseSortOrder(order, row));
}

TEST(SortKeys, AscendAsTheirValuesDo) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"long", "v", "[null, -9223372036854775808, -1, 0, 1, 256, 9223372036854775807]"},
      {"int", "v nulls last", "[-2147483648, -1, 0, 2147483647, null]"},
      {"int", "v desc", "[5, 0, -5, null]"},
      {"int", "v DESC NULLS FIRST", "[null, 5, 0, -5]"},
      {"double", "v", "[null, -Inf, -1e300, -1e-300, -0.0, 0.0, 1e-300, 2, Inf, NaN]"},
      {"float", "v desc", "[NaN, Inf, 1.5, -1.5, -Inf, null]"},
      {"boolean", "v", "[null, false, true]"},
      {"decimal(38,2)", "v",
       R"(["-999999999999999999999999.00", "-0.01", "0.00", "184467440737095516.15", "184467440737095516.16"])"},
      {"date", "v", "[-719162, -1, 0, 2932896]"},
      {"timestamptz", "day(v), v desc", "[-1, -2, 86399999999, 0, 86400000000]"},
      {"string", "v", R"([null, "", "\u0000", "\u0000\u0000", "\u0001", "a", "a\u0000b", "a\u0001", "ab", "é", "😀"])"},
      {"string", "v desc", R"(["é", "ab", "a\u0000", "a", "", null])"},
      {"string", "truncate(1, v) desc, v", R"(["b", "ba", "a", "ab", null])"},
  };
  for (const auto& [type, order, values] : cases) {
    const SortKeys keys = KeysFor(type, order, values);
    for (int64_t row = 1; row < keys->length(); ++row) {
      EXPECT_LT(keys->GetView(row - 1), keys->GetView(row)) << type << " by " << order << " at " << row;
      EXPECT_FALSE(keys->GetView(row).starts_with(keys->GetView(row - 1)));
    }
  }
}

TEST(Sorter, AgreesWithAStableSortInAnyMemory) {
  const Type row = test::RowOf("text string, number long, tags list<long>");
  for (int seed = 0; seed < test::SeedCount(20); ++seed) {
    SCOPED_TRACE(seed);
    test::Dice dice(seed);
    const test::TemporaryFolder folder;
    Spill spill(dice.Below(50'000), folder.path);
    Sorter sorter(spill, int64_t{2000} << dice.Below(12));
    const std::string prefix(dice.Below(2) * dice.Below(1500), 'x');
    std::vector<Json> all;
    for (int64_t batches = dice.Below(30), distinct = 1 << dice.Below(12); batches > 0; --batches) {
      Json rows = Json::array();
      for (int64_t count = dice.Below(100); count > 0; --count)
        rows.push_back({prefix + std::to_string(dice.Below(distinct)), dice.Below(3), {all.size() + rows.size()}});
      const BatchPtr batch = test::BatchOf(row, rows.dump());
      sorter.Add(batch, SortKeysOf(*batch, row, ParseSortOrder("text, number desc", row), all.size()));
      all.append_range(rows);
    }
    std::ranges::stable_sort(all, {},
                             [](const Json& one) { return std::pair(one[0].get<std::string>(), -one[1].get<int>()); });
    std::string sorted;
    size_t given = 0;
    sorter.Drain([&](const BatchPtr& batch, const arrow::BinaryArray& keys) {
      sorted += test::TextOf(*batch);
      for (int64_t i = 0; i < keys.length(); ++i) EXPECT_EQ(NumberIn(keys.GetView(i)), all.at(given++)[2][0]);
    });
    ASSERT_TRUE(sorted == test::TextOf(*test::BatchOf(row, Json(all).dump())));
  }
}

TEST(RowPermutation, PlacesAreFoundAcrossBucketsOnDisk) {
  test::Warehouse warehouse;
  warehouse.environment.memory_bytes = kMiB;
  warehouse.environment.spill = std::make_shared<Spill>(0, warehouse.folder.path);
  constexpr uint64_t kRows = 600'011;  // A prime, so that any step visits all.
  for (const int64_t said : {300'000, 2'000'000}) {
    RowPermutation::Recorder recorder(warehouse.environment, said);
    for (uint64_t place = 0; place < kRows; ++place) recorder.Next(place * 7919 % kRows);
    const std::vector<uint64_t> rows = {0, 4095, 4096, 262'143, 262'144, kRows - 1};
    for (const auto [row, place] : std::views::zip(rows, std::move(recorder).Finish().Of(rows)))
      EXPECT_EQ(place * 7919 % kRows, row);
  }
}

TEST(Ranks, AreEvenWhateverTheValues) {
  constexpr int kCount = 20'000;
  const std::vector<std::pair<std::string, std::function<Json(int)>>> cases = {
      {"long", [](int i) { return int64_t{i} * i * i * i; }},
      {"double", [](int i) { return std::exp(i / 40.0 - 250); }},
      {"string", [](int i) { return fmt::format("{}/{:05}", std::string(200, 'p'), i); }},
      {"string", [](int i) { return i == 0 ? Json() : Json(fmt::format("{}{:30}", i / 7000, i)); }},
  };
  for (const auto& [type, value_at] : cases) {
    const SortKeys keys = KeysFor(
        type, "v",
        Json(std::vector(std::from_range, std::views::iota(0, kCount) | std::views::transform(value_at))).dump());
    std::vector<std::string> sample;
    for (int64_t i = 0; i < kCount; i += 7) sample.emplace_back(keys->GetView(i));
    const Ranks ranks(sample);
    for (int64_t i = 1; i < kCount; ++i) {
      ASSERT_GE(ranks.Of(keys->GetView(i)), ranks.Of(keys->GetView(i - 1))) << type << i;
      ASSERT_NEAR(ranks.Of(keys->GetView(i)) / 0x1p32, static_cast<double>(i) / kCount, 0.03) << type << i;
    }
  }
}

}  // namespace
}  // namespace meltrun::table
