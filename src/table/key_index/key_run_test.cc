#include "table/key_index/key_run.h"

#include <gmock/gmock.h>

#include "table/write/key_sort.h"
#include "testing/support.h"

namespace meltrun::table {
namespace {

using Found = std::vector<std::tuple<size_t, int64_t, uint32_t, uint32_t>>;

// Each word of a key, and each other member, gets a range of its own: from one value to all.
std::vector<KeyEntry> AnyEntries(test::Dice& dice) {
  const auto any_range = [&] {
    return [&dice, least = static_cast<uint64_t>(dice.AnyInteger()), bits = dice.Below(3) == 0 ? 0 : dice.Below(65)] {
      const uint64_t word = static_cast<uint64_t>(dice.Below(INT64_MAX)) << 1U | static_cast<uint64_t>(dice.Below(2));
      return least + (bits == 0 ? 0 : word >> (64 - bits));
    };
  };
  const std::array word = {any_range(), any_range(), any_range(), any_range()};
  std::vector<KeyEntry> entries(dice.Below(1L << dice.Below(15)));
  for (uint32_t number = 0; KeyEntry& entry : entries) {
    entry = {{word[0](), word[1]()},
             dice.Below(2) == 0 ? kInheritedRowId : static_cast<int64_t>(word[2]()),
             static_cast<uint32_t>(word[3]()),
             number++};
  }
  return entries;
}

TEST(SortByKey, OrdersAsAStableSortDoes) {
  for (int seed = 0; seed < test::SeedCount(200); ++seed) {
    test::Dice dice(seed);
    std::vector<KeyEntry> entries = AnyEntries(dice);
    std::vector<KeyEntry> expected = entries;
    std::ranges::stable_sort(expected, {}, [](const KeyEntry& one) { return std::pair(one.key.high, one.key.low); });
    SortByKey(std::span(entries), &KeyEntry::key);
    ASSERT_TRUE(std::ranges::equal(entries, expected, {}, &KeyEntry::position, &KeyEntry::position)) << seed;
  }
}

TEST(KeyRun, FindsEveryEntryOfAKeyInMemoryOnDiskAndReopened) {
  const test::TemporaryFolder folder;
  for (int seed = 0; seed < test::SeedCount(200); ++seed) {
    test::Dice dice(seed);
    std::vector<KeyEntry> entries = AnyEntries(dice);
    SortByKey(std::span(entries), &KeyEntry::key);
    auto run = std::make_unique<KeyRun>(std::vector<std::string>{"a"}, folder.path, seed % 3 == 0 ? SIZE_MAX : 0);
    for (const KeyEntry& entry : entries) run->Add(entry);
    run->Finish();
    run->Keep();
    if (seed % 3 == 1 && !entries.empty()) run = std::make_unique<KeyRun>(run->path());

    std::set<Key> sought = {{0, 0}, {UINT64_MAX, UINT64_MAX}};
    for (int64_t left = dice.Below(std::ssize(entries) + 1) >> dice.Below(10); left > 0; --left) {
      const Key key = entries[dice.Below(std::ssize(entries))].key;
      sought.insert({key.high - dice.Below(8) / 7, key.low + dice.Below(4) / 3});
    }
    const std::vector keys(std::from_range, sought);
    Found expected;
    for (size_t key = 0; key < keys.size(); ++key) {
      for (const KeyEntry& entry : std::ranges::equal_range(entries, keys[key], {}, &KeyEntry::key))
        expected.emplace_back(key, entry.row_id, entry.file, entry.position);
    }
    Found found;
    run->Find(keys, [&](size_t key, const KeyEntry& entry) {
      found.emplace_back(key, entry.row_id, entry.file, entry.position);
    });
    ASSERT_EQ(found, expected) << seed;
    EXPECT_EQ(run->size(), entries.size());
  }
}

TEST(KeyRun, NoChangedByteGoesUnnoticed) {
  const test::TemporaryFolder folder;
  KeyRun written({"a"}, folder.path, 0);
  std::vector<Key> keys;
  for (uint32_t number = 0; number < 300; ++number) written.Add({keys.emplace_back(0, number), 0, 0, number});
  written.Finish();
  File file(written.path(), O_RDWR);
  std::string bytes(file.Size(), '\0');
  file.ReadAt(0, bytes);
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 1;
    file.Seek(0);
    file.Write(changed);
    EXPECT_THROW(KeyRun(written.path()).Find(keys, [](size_t, const KeyEntry&) {}), KeyRun::Damaged) << at;
  }
}

}  // namespace
}  // namespace meltrun::table
