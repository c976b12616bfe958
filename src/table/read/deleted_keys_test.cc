#include "table/read/deleted_keys.h"

#include <map>

#include "testing/support.h"

namespace meltrun::table {
namespace {

TEST(DeletedKeys, MatchAMapHoweverWrongTheShapeIs) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    test::Dice dice(seed);
    const auto any_keys = [&] {
      std::vector<Key> keys(dice.Below(400));
      for (Key& key : keys) key = {dice.Below(4) == 0 ? 1U : 0U, KeyWord(dice.Below(1000) - 500)};
      return keys;
    };
    DeletedKeys deleted({dice.Below(2) * dice.Below(2000), KeyWord(-100), seed % 2 * 300});
    std::map<Key, uint32_t> model;
    for (const uint32_t rank : {2, 5, 1, 3}) {
      const std::vector<Key> keys = any_keys();
      deleted.Add(keys, rank);
      for (const Key& key : keys) model[key] = std::max(model[key], rank);
    }
    for (uint32_t rank = 0; rank <= 5; ++rank) {
      const std::vector<Key> keys = any_keys();
      std::vector<uint8_t> live;
      std::vector<uint8_t> expected;
      for (const Key& key : keys) {
        live.push_back(dice.Below(5) > 0 ? 1 : 0);
        expected.push_back(model[key] <= rank ? live.back() : 0);
      }
      deleted.ClearDeleted(keys, rank, live);
      ASSERT_EQ(live, expected) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace meltrun::table
