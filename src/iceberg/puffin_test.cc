#include "iceberg/puffin.h"

#include <fstream>
#include <random>
#include <ranges>

#include "storage/local_store.h"
#include "testing/support.h"

namespace meltrun::iceberg {
namespace {

TEST(Puffin, AnyChangeToAVectorIsNoticed) {
  Bitmap positions({1, 3, uint64_t{1} << 40U});
  positions.addRange(100, 70'000);
  const std::string blob = EncodeVector(positions);
  EXPECT_EQ(DecodeVector(blob), positions);
  for (size_t i = 0; i < blob.size(); ++i) {
    std::string changed = blob;
    changed[i] ^= 1;
    EXPECT_THAT([&] { DecodeVector(changed); }, test::FailsWith("deletion vector"));
  }
}

TEST(Puffin, NoVectorEndsWithinTwiceTheLengthOfAnEarlierOne) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Bitmap> bitmaps(200);
  std::vector<DeletionVector> vectors;
  for (Bitmap& bitmap : bitmaps) {
    for (auto count = 1 + random() % 30; count > 0; --count) bitmap.add(uint64_t{random() % 1000});
    vectors.push_back({"data.parquet", &bitmap});
  }
  const PuffinFile file = WritePuffin(vectors);
  for (const auto& [bitmap, own] : std::views::zip(bitmaps, file.extents)) {
    EXPECT_EQ(DecodeVector(std::string_view(file.bytes).substr(own.offset, own.length)), bitmap);
    for (const Extent& other : file.extents)
      EXPECT_TRUE(other.offset <= own.offset || other.offset + other.length > own.offset + 2 * own.length);
  }
}

TEST(Puffin, VectorsAreThoseOfTheJavaLibrary) {
  const char* corpus = std::getenv("MELTRUN_CORPUS");
  if (corpus == nullptr) GTEST_SKIP() << "MELTRUN_CORPUS names no corpus";
  std::ifstream expectations(std::string(corpus) + "/expected/java_dv_blobs.jsonl");
  int checked = 0;
  for (std::string line; std::getline(expectations, line); ++checked) {
    const Json expected = Json::parse(line);
    Bitmap positions;
    for (const Json& range : expected["inclusive_ranges"])
      positions.addRangeClosed(range[0].get<uint64_t>(), range[1].get<uint64_t>());
    const BufferPtr blob =
        storage::LocalStore().Read(std::string(corpus) + "/blobs/java_dv_blobs/" + expected["file"].get<std::string>());
    const Bitmap decoded = DecodeVector(std::string_view(*blob));
    EXPECT_EQ(decoded, positions) << line;
    EXPECT_EQ(EncodeVector(decoded), std::string_view(*blob)) << line;
  }
  EXPECT_GT(checked, 0);
}

}  // namespace
}  // namespace meltrun::iceberg
