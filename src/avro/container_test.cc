#include "avro/container.h"

#include "avro/datum.h"
#include "testing/support.h"

namespace meltrun::avro {
namespace {

BatchPtr EveryType() {
  const auto row = test::RowOf(
      "b boolean, i int, l long, f float, d double, n decimal(20,2), day date, t time, ts timestamp, tz "
      "timestamptz_ns, s string, "
      "u uuid, bin binary, fix fixed[2], point struct<x: int>, items list<list<string>>, named map<string,int>, pairs "
      "map<int,date>");
  return test::BatchOf(row, R"([
      [true, -2147483648, 9223372036854775807, 0.5, -1e300, "-0.01", -1, 1, -1, 1, "é", "0123456789abcdef", "", "ab", {"x": null},
       [[], ["a", null], null], [["k", 1]], [[1, null], [2, 3]]], {}])");
}

BatchPtr ReadBack(const std::string& file) {
  ContainerReader reader(arrow::Buffer::FromString(file));
  std::vector<BatchPtr> batches;
  while (BatchPtr batch = reader.Next()) batches.push_back(std::move(batch));
  return Concatenate(reader.schema(), batches);
}

TEST(Avro, EveryTypeSurvivesEveryCodec) {
  const BatchPtr rows = EveryType();
  for (const Codec codec : {Codec::kNone, Codec::kDeflate, Codec::kSnappy, Codec::kZstd}) {
    const BatchPtr read = ReadBack(WriteFile(*rows, {codec}));
    EXPECT_EQ(test::TextOf(*read), test::TextOf(*rows));
    EXPECT_EQ(iceberg::FromArrow(*read->schema()), iceberg::FromArrow(*rows->schema()));
  }
}

TEST(Avro, ReadsWhatOnlyOtherWritersMake) {
  const Node record = Compile(Json::parse(R"({"type": "record", "name": "r", "fields": [
      {"name": "suit", "type": {"type": "enum", "name": "cards.Suit", "symbols": ["clubs", "hearts"]}},
      {"name": "again", "type": ["Suit", "null"]},
      {"name": "sized", "type": {"type": "array", "items": "long"}}]})"));
  const auto builder = MakeBatchBuilder(ArrowSchema(record));
  std::string_view input("\x02\x00\x00\x03\x04\x01\x54\x00", 8);
  TakeValue(input, record, *builder);
  EXPECT_EQ(test::TextOf(*FinishBatch(ArrowSchema(record), *builder)),
            R"({"suit":"hearts","again":"clubs","sized":[-1,42]})");
}

TEST(Avro, RefusesSchemasThatWouldExhaustMemoryOrBeMisread) {
  const auto record_of = [](const std::string& name, const std::vector<Json>& types) {
    Json fields = Json::array();
    for (const Json& type : types) fields.push_back({{"name", fmt::format("f{}", fields.size())}, {"type", type}});
    return Json{{"type", "record"}, {"name", name}, {"fields", fields}};
  };
  std::vector<Json> doubling = {record_of("r0", {"int"})};
  for (int i = 0; i < 60; ++i)
    doubling.push_back(record_of(fmt::format("r{}", i + 1), std::vector<Json>(2, fmt::format("r{}", i))));
  const std::vector<std::pair<std::vector<Json>, std::string>> cases = {
      {doubling, "too large"},
      {std::vector(1, Json::parse(std::string(1000, '[') + "\"int\"" + std::string(1000, ']'))), "nested too deeply"},
      {std::vector(1, Json{{"type", "fixed"}, {"name", "none"}, {"size", 0}}), "a size of 0"}};
  for (const auto& [types, message] : cases)
    EXPECT_THAT([&] { Compile(record_of("r", types)); }, testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
}

TEST(Avro, ACutOffFileNeverGivesSomeOfABlock) {
  const std::string file = WriteFile(*EveryType(), {});
  int readable = 0;
  for (size_t size = file.size() - 200; size < file.size(); ++size) {
    try {
      EXPECT_EQ(ReadBack(file.substr(0, size))->num_rows(), 0);
      ++readable;
    } catch (const Error&) {
      continue;
    }
  }
  EXPECT_EQ(readable, 1);  // The header alone is a whole file.
}

}  // namespace
}  // namespace meltrun::avro
