#include "table/index/sidecar.h"

#include "storage/local_store.h"
#include "testing/support.h"

namespace meltrun::table {
namespace {

// Stored sidecars would silently lose rows if these changed.
TEST(Sidecar, HashesAreThoseThatWereStored) {
  EXPECT_EQ(IndexHash(iceberg::Literal(int64_t{-34})), 0xbe2ac309);
  EXPECT_EQ(IndexHash(iceberg::Literal(Int128{1420})), 0x3ca61524);
  EXPECT_EQ(IndexHash(iceberg::Literal("iceberg")), 0x2c5275ae);
}

TEST(Sidecar, GivesBackItsEntriesOrSaysThatItIsDamaged) {
  using Entries = std::set<std::tuple<uint32_t, size_t, uint32_t>>;
  const test::TemporaryFolder folder;
  storage::LocalStore store;
  const std::string location = storage::LocalLocation(folder.path / "a.index");
  for (int seed = 0; seed < test::SeedCount(20); ++seed) {
    SCOPED_TRACE(seed);
    test::Dice dice(seed);
    const uint32_t blocks = 1 + dice.Below(int64_t{1} << dice.Below(30));
    const auto any_hash = [&]() -> uint32_t { return dice.Below(3) == 0 ? dice.Below(3) - 1 : dice.AnyInteger(); };
    Entries entries;
    for (int64_t count = dice.Below(int64_t{1} << (seed % 18)); count > 0; --count)
      entries.emplace(any_hash(), 2 * dice.Below(2), dice.Below(blocks));
    SidecarWriter writer(store, location, {{{1, 1}, blocks}, {{2, 2}, 0}, {{3, 3}, blocks}});
    for (const auto& [hash, file, block] : entries) writer.Add({hash, file == 0 ? block : blocks + block});
    const int64_t size = writer.Close();

    const std::set<uint32_t> sought = {any_hash(), any_hash(), any_hash(), 0, UINT32_MAX};
    const auto read = [&](bool all) -> std::optional<Entries> {
      Entries found;
      const auto note = [&](uint32_t hash, size_t file, uint32_t block) { found.emplace(hash, file, block); };
      const auto sidecar = Sidecar::Open(store, location);
      const bool is_whole =
          sidecar && (all ? sidecar->ForEach(note) : sidecar->Find(std::vector(std::from_range, sought), note));
      return is_whole ? std::optional(found) : std::nullopt;
    };
    ASSERT_TRUE(read(true) == entries);
    std::erase_if(entries, [&](const auto& entry) { return !sought.contains(std::get<0>(entry)); });
    ASSERT_TRUE(read(false) == entries);

    const std::string whole = store.Read(location)->ToString();
    ASSERT_EQ(std::ssize(whole), size);
    for (int damage = 0; damage < 8; ++damage) {
      std::string bytes = whole;
      const int64_t at = damage % 2 == 0 ? dice.Below(size) : size - 1 - dice.Below(100);
      bytes[at] = static_cast<char>(bytes[at] ^ 1 << dice.Below(8));
      if (damage >= 6) bytes.erase(at, 1);
      store.Put(location, bytes);
      ASSERT_FALSE(read(true));
      ASSERT_TRUE(read(false).value_or(entries) == entries);
    }
  }
}

}  // namespace
}  // namespace meltrun::table
