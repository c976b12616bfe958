#include "storage/cached_store.h"

#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "base/bytes.h"
#include "base/units.h"
#include "testing/support.h"

namespace meltrun::storage {
namespace {

namespace fs = std::filesystem;

// A remote store in memory that counts its reads.
struct CountingBucket final : ObjectStore {
  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    const std::string& file = Find(location);
    if (offset + length > std::ssize(file)) throw CutOff(location, offset, length);
    BufferPtr answer = arrow::Buffer::FromString(file.substr(offset, length));
    ++requests;
    bytes += length;
    before_answer();
    return answer;
  }
  FileTail ReadTail(const std::string& location, int64_t length) override {
    const int64_t size = std::ssize(Find(location));
    return {ReadRange(location, size - std::min(size, length), std::min(size, length)), size};
  }
  std::unique_ptr<OutputFile> Create(const std::string&) override { return nullptr; }
  std::vector<ObjectInfo> ListSome(const std::string&, const ListRange&) override { return {}; }
  void DeleteAll(const std::vector<std::string>& locations) override {
    for (const std::string& location : locations) files.erase(location);
  }

  const std::string& Find(const std::string& location) const {
    if (!files.contains(location)) throw Error(location + " is absent", "", ErrorKind::kNotFound);
    return files.at(location);
  }

  std::map<std::string, std::string> files;
  std::atomic<int64_t> requests;
  std::atomic<int64_t> bytes;
  std::function<void()> before_answer = [] {};
};

std::string Noise(std::mt19937_64& random, int64_t size) {
  std::vector<uint64_t> words(size / 8 + 1);
  std::ranges::generate(words, std::ref(random));
  return std::string(BytesOf<uint64_t>(words).substr(0, size));
}

class CachedStoreTest : public testing::Test {
 protected:
  // Each has its own view of the folder, as a process does.
  std::unique_ptr<CachedStore> Open(int64_t bytes_max = kGiB, const std::string& endpoint = "") {
    return std::make_unique<CachedStore>(bucket, folder.path, bytes_max, [=](const std::string&) { return endpoint; });
  }

  // Reads the files that `names` has a letter for, of 100 KiB each. Returns `names` with a dash for each hit.
  std::string Misses(CachedStore& store, std::string names, const CacheTag& with = {"table", "1"}) {
    for (char& name : names) {
      const std::string location = std::string("s3://lake/") + name;
      const std::string& file = bucket.files.try_emplace(location, 100 * kKiB, name).first->second;
      const int64_t before = bucket.requests;
      EXPECT_TRUE(store.ReadCachedTail(location, with, INT64_MAX).bytes->ToString() == file);
      if (bucket.requests == before) name = '-';
    }
    return names;
  }

  std::vector<fs::path> Pieces() const {
    std::vector<fs::path> pieces;
    for (const auto& entry : fs::recursive_directory_iterator(folder.path)) {
      if (entry.is_regular_file() && entry.path().filename() != "usage") pieces.push_back(entry.path());
    }
    std::ranges::sort(pieces);
    return pieces;
  }

  int64_t BytesOnDisk() const {
    int64_t bytes = 0;
    for (const fs::path& piece : Pieces()) bytes += static_cast<int64_t>(fs::file_size(piece));
    return bytes;
  }

  void Damage(std::mt19937_64& random) const {
    const std::vector<fs::path> pieces = Pieces();
    if (pieces.empty()) return;
    const fs::path& piece = pieces[random() % pieces.size()];
    fs::permissions(piece, fs::perms::owner_write, fs::perm_options::add);
    const auto place = static_cast<int64_t>(random() % (1 + fs::file_size(piece)));
    switch (random() % 6) {
      case 0: fs::resize_file(piece, place); break;
      case 1: std::fstream(piece).seekp(place) << "damage"; break;
      case 2: fs::rename(pieces[random() % pieces.size()], piece); break;
      case 3: std::ofstream(folder.path / "data-cache" / "usage") << std::string(random() % 20, '\0'); break;
      case 4: fs::remove(piece); break;
      default: fs::remove_all(folder.path / "data-cache");
    }
  }

  static constexpr int64_t kRoomForTen = 10 * 132 * kKiB;
  const test::TemporaryFolder folder;
  const CacheTag tag{"table", "1"};
  CountingBucket bucket;
};

TEST_F(CachedStoreTest, EvictsTheLeastRecentlyUsed) {
  const auto store = Open(kRoomForTen);
  EXPECT_EQ(Misses(*store, "abcdefghijak"), "abcdefghij-k");
  EXPECT_EQ(Misses(*store, "adefghijkbc"), "---------bc");
}

TEST_F(CachedStoreTest, ALargeScanLeavesWhatWasReused) {
  const auto store = Open(kRoomForTen);
  EXPECT_EQ(Misses(*store, "abcab"), "abc--");
  Misses(*store, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  EXPECT_EQ(Misses(*store, "abc"), "--c");
}

TEST_F(CachedStoreTest, NewBytesDisplaceReusedOnes) {
  const auto store = Open(kRoomForTen);
  Misses(*store, "abcdefghijabcdefghij");
  EXPECT_EQ(Misses(*store, "ABCDABCD"), "ABCD----");
}

TEST_F(CachedStoreTest, AReadThatDoesNotFillStillHits) {
  const auto store = Open();
  Misses(*store, "a");
  EXPECT_EQ(Misses(*store, "abb", {"table", "1", /*fills_cache=*/false}), "-bb");
}

TEST_F(CachedStoreTest, OnlyTheSameTableVersionAndEndpointHit) {
  EXPECT_EQ(Misses(*Open(), "aa"), "a-");
  EXPECT_EQ(Misses(*Open(), "a", {"other table", "1"}), "a");
  EXPECT_EQ(Misses(*Open(), "a", {"table", "2"}), "a");
  EXPECT_EQ(Misses(*Open(kGiB, "http://other"), "a"), "a");
  EXPECT_EQ(Misses(*Open(), "aa", {}), "aa");
  EXPECT_EQ(Misses(*Open(0), "aa"), "aa");
  EXPECT_EQ(Misses(*Open(), "a"), "-");
}

TEST_F(CachedStoreTest, DeletedFilesLeaveEvenIfTheCacheIsOff) {
  Misses(*Open(), "a");
  Misses(*Open(), "a", {"table", "2"});
  Open(0)->Delete("s3a://lake/a");
  EXPECT_TRUE(Pieces().empty());
}

TEST_F(CachedStoreTest, AFileThatIsDeletedDuringARequestStaysOut) {
  bucket.files["s3://lake/a"] = "secret";
  bucket.before_answer = [&] { Open()->Delete("s3://lake/a"); };
  EXPECT_EQ(Open()->ReadCachedTail("s3://lake/a", tag, 10).bytes->ToString(), "secret");
  EXPECT_TRUE(Pieces().empty());
}

TEST_F(CachedStoreTest, RemovesOneTable) {
  Misses(*Open(), "ab");
  Misses(*Open(), "c", {"other table", "1"});
  EXPECT_TRUE(DataCache(folder.path, 0).RemoveTable("table"));
  EXPECT_EQ(Pieces().size(), 1);
  EXPECT_EQ(Misses(*Open(), "c", {"other table", "1"}), "-");
}

TEST_F(CachedStoreTest, OnlyTheOwnerCanRead) {
  fs::create_directory(folder.path / "data-cache");
  fs::permissions(folder.path / "data-cache", fs::perms::all);
  Misses(*Open(), "a");
  for (const fs::path& path : {folder.path / "data-cache", Pieces().at(0)})
    EXPECT_EQ(fs::status(path).permissions() & ~fs::perms::owner_all, fs::perms::none);
}

TEST_F(CachedStoreTest, WorksWithoutAFolder) {
  std::ofstream(folder.path / "data-cache") << "in the way";
  EXPECT_EQ(Misses(*Open(), "aa"), "aa");
  EXPECT_TRUE(DataCache(folder.path, 0).RemoveTable("table"));
}

TEST_F(CachedStoreTest, AFailedWriteLeavesNothing) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{kKiB, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string misses = Misses(*Open(), "aa");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::ignore = std::signal(SIGXFSZ, handler);
  EXPECT_EQ(misses, "aa");
  EXPECT_TRUE(Pieces().empty());
}

TEST_F(CachedStoreTest, ASuspendedProcessStopsNoRead) {
  const auto store = Open();
  Misses(*store, "a");
  {
    const File held(folder.path / "data-cache", O_RDONLY);
    ASSERT_EQ(flock(held.descriptor(), LOCK_EX), 0);
    EXPECT_EQ(Misses(*store, "abb"), "-bb");
  }
  EXPECT_EQ(Misses(*store, "bb"), "b-");
}

TEST_F(CachedStoreTest, ARangePastTheEndIsAnError) {
  const auto store = Open();
  Misses(*store, "a");
  for (const int64_t length : {101 * kKiB, INT64_MAX / 2})
    EXPECT_THROW(store->ReadCachedRange("s3://lake/a", tag, 0, length), Error);
}

// The model knows which bytes have been read. With room and without damage, a read must fetch exactly the span of those
// that it lacks. Otherwise it must still be right, within the bound, and cost no more than without a cache.
TEST_F(CachedStoreTest, AgreesWithAModel) {
  struct Model {
    int version = 0;
    std::string is_cached;  // '1' or '0' for each byte.
    bool knows_size = false;
  };
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
    const bool is_tight = seed % 3 == 1;
    const bool is_damaged = seed % 3 == 2 || seed % 6 == 1;
    const int64_t bound = is_tight ? 3 * kMiB : kGiB;
    const std::array stores = {Open(bound), Open(bound)};
    std::map<std::string, Model> models;
    fs::remove_all(folder.path / "data-cache");
    for (int step = 0; step < 200; ++step) {
      CachedStore& store = *stores.at(below(2));
      const std::string location = fmt::format("s3://lake/{}", below(4));
      if (!models.contains(location) || below(30) == 0) {
        if (below(2) == 0) store.Delete(location);
        const int64_t size = below(below(2) == 0 ? 100 : 3 * kMiB);
        bucket.files[location] = Noise(random, size);
        models[location] = {step, std::string(size, '0')};
      }
      if (is_damaged && below(5) == 0) Damage(random);

      Model& model = models[location];
      const std::string_view file = bucket.files[location];
      const CacheTag own{"table", std::to_string(model.version), /*fills_cache=*/below(5) > 0};
      const bool is_tail = below(3) == 0;
      const int64_t offset = below(std::ssize(file) + 1);
      const int64_t rest = std::ssize(file) - offset;
      const int64_t length = is_tail ? rest : below(rest + 1) >> below(8);
      bucket.requests = bucket.bytes = 0;
      const FileTail answer = is_tail
                                  ? store.ReadCachedTail(location, own, offset == 0 ? INT64_MAX : length)
                                  : FileTail{store.ReadCachedRange(location, own, offset, length), std::ssize(file)};
      ASSERT_TRUE(std::string_view(*answer.bytes) == file.substr(offset, length)) << step;
      ASSERT_EQ(answer.file_size, file.size());
      ASSERT_LE(bucket.requests, 1);
      ASSERT_LE(bucket.bytes, length);
      if (!is_damaged) {
        ASSERT_LE(BytesOnDisk(), bound);
      }
      if (is_tight || is_damaged) continue;

      const std::string_view known = std::string_view(model.is_cached).substr(offset, length);
      const size_t lacking = known.contains('0') ? known.rfind('0') + 1 - known.find('0') : 0;
      ASSERT_EQ(bucket.bytes, is_tail && !model.knows_size ? length : lacking) << step;
      if (!own.fills_cache) continue;
      model.is_cached.replace(offset, length, length, '1');
      model.knows_size |= is_tail && length > 0;
    }
  }
}

TEST_F(CachedStoreTest, ConcurrentReadersAreRightAndKeepTheBound) {
  std::mt19937_64 seeds(test::FirstSeed());
  for (int i = 0; i < 8; ++i) bucket.files[fmt::format("s3://lake/{}", i)] = Noise(seeds, kMiB);
  const std::array stores = {Open(2 * kMiB), Open(2 * kMiB)};
  std::vector<std::jthread> readers;
  for (size_t i = 0; i < 6; ++i) {
    readers.emplace_back([&, i, random = std::mt19937_64(seeds())]() mutable {
      for (int step = 0; step < 200; ++step) {
        const std::string location = fmt::format("s3://lake/{}", random() % 8);
        const int64_t offset = static_cast<int64_t>(random() % 8) * 100 * kKiB;
        const BufferPtr bytes = stores.at(i % 2)->ReadCachedRange(location, tag, offset, 150 * kKiB);
        ASSERT_TRUE(bytes->ToString() == bucket.Find(location).substr(offset, 150 * kKiB));
      }
    });
  }
  readers.clear();
  EXPECT_LE(BytesOnDisk(), 2 * kMiB);
  EXPECT_LT(bucket.requests, 6 * 200);
}

}  // namespace
}  // namespace meltrun::storage
