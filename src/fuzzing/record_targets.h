// Fuzz targets for the records that sources deliver.
#pragma once

#include <absl/strings/str_split.h>

#include <fstream>

#include "connectors/files/line_reader.h"
#include "connectors/postgres/pgoutput.h"
#include "connectors/postgres/values.h"
#include "decode/decoder.h"
#include "decode/layout_resolver.h"
#include "decode/schemas.h"
#include "fuzzing/target.h"
#include "testing/log.h"

namespace meltrun::fuzzing {

using namespace std::string_literals;

// Splits a fuzzer's input into several messages.
inline constexpr std::string_view kBetweenMessages = "\n--\n";

// Decodes a block like a pipeline that rejects bad records. Throws at the end if there was a bad one.
inline void DecodeAll(const ingest::Block& block, const ingest::DecodeOptions& options) {
  const ingest::LayoutResolver resolver(options, {});
  ingest::Layout layout = resolver.Start();
  const std::vector<uint32_t> numbers(std::from_range, std::views::iota(size_t{0}, block.records.size()));
  bool has_rejected = false;
  bool was_resolved = false;
  for (std::span<const uint32_t> rest = numbers; !rest.empty();) {
    const ingest::Decoded decoded = DecodeWhatFits(layout, block, rest);
    Invariant((decoded.records > 0 || !was_resolved) && decoded.changes.rows->ValidateFull().ok());
    rest = rest.subspan(decoded.records);
    was_resolved = rest.empty() || Accepts([&] { layout = resolver.Resolve(layout, block, rest[0]); });
    has_rejected |= !was_resolved;
    if (!was_resolved) rest = rest.subspan(1);
  }
  if (has_rejected) throw Error("a record is bad");
}

// Options that upsert half of all inputs, and append the others.
inline ingest::DecodeOptions OptionsFor(std::string_view input, std::shared_ptr<ingest::Schemas> schemas) {
  if (input.size() % 2 == 0) return {.write_mode = ingest::WriteMode::kAppend, .schemas = std::move(schemas)};
  return {.key = {"id"}, .schemas = std::move(schemas)};
}

// The schemas of a file that is given this name and text. Without a name, there are no schemas.
inline std::shared_ptr<ingest::Schemas> SchemasOf(const std::string& name = "", const std::string& text = "") {
  static SystemClock clock;
  static const test::TemporaryFolder kFolder;
  if (name.empty()) return std::make_shared<ingest::Schemas>(ingest::Schemas::Options(), clock);
  std::ofstream(kFolder.path / name) << text;
  const auto schemas = std::make_shared<ingest::Schemas>(ingest::Schemas::Options{.file = kFolder.path / name}, clock);
  // Binds the schema file to id 1: a file describes the first id that it is used for.
  ingest::Unframer(*schemas, /*may_fetch=*/true).Value({"\0\0\0\0\1\0"s});
  return schemas;
}

// A target that decodes its input as Kafka messages.
inline Target MessageTarget(std::string name, std::vector<std::string> seeds,
                            std::shared_ptr<ingest::Schemas> schemas) {
  return {std::move(name), std::move(seeds), [schemas = std::move(schemas)](std::string_view input) {
            test::Log::Fetched block;
            block.topic = "log";
            for (const std::string_view value : absl::StrSplit(input, kBetweenMessages))
              block.Add({value, std::ssize(block.records), R"({"id": 1})"});
            DecodeAll(block, OptionsFor(input, schemas));
          }};
}

// A target that decodes its input as a file of JSON or CSV.
inline Target FileTarget(std::string name, std::vector<std::string> seeds, bool is_csv) {
  struct Bytes final : ingest::ByteStream {
    explicit Bytes(std::string_view all) : rest(all) {}
    size_t ReadSome(std::span<char> into) override {
      const size_t count = rest.copy(into.data(), into.size());
      rest.remove_prefix(count);
      return count;
    }
    std::string_view rest;
  };
  return {std::move(name), std::move(seeds), [is_csv, schemas = SchemasOf()](std::string_view input) {
            ingest::LineReader reader(std::make_unique<Bytes>(input),
                                      {.is_csv = is_csv, .csv = {.has_decimal_commas = input.size() % 3 == 0}});
            reader.set_block_bytes(2 * kKiB);
            while (!reader.ended()) {
              const auto block = reader.Next({});
              if (!block) continue;
              Invariant(block->PositionAfter(1).at("offset") > block->records[0].offset);
              DecodeAll(*block, OptionsFor(input, schemas));
            }
          }};
}

inline Target EventsTarget() {
  const std::string with_schema =
      R"({"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},{"field":"p","type":"bytes","name":)"
      R"("org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},{"field":"t","type":"int64","name":)"
      R"("io.debezium.time.MicroTimestamp"}]},"payload":{"id":1,"p":"BNI=","t":1}})";
  const std::string canal =
      R"json({"database":"d","table":"t","type":"UPDATE","isDdl":false,"pkNames":["id"],"old":[{"id":"2"}],)json"
      R"json("mysqlType":{"id":"int","p":"decimal(5,2)","t":"datetime"},"data":[{"id":"1","p":"1.5","t":"2024-03-01 12:00:00"}]})json";
  const std::vector<std::string> events = {
      R"({"before":{"id":1},"after":{"id":2,"s":"a\u00e9","x":1.5,"l":[1,null],"o":{"b":true}},"op":"u"})",
      R"({"id":1,"v":"__debezium_unavailable","n":99999999999999999999,"__op":"c","__deleted":"false"})", with_schema,
      canal, R"({"database":"d","table":"t","type":"update","ts":1,"data":{"id":1,"v":-2},"old":{"id":3}})"};
  std::vector<std::string> seeds;
  // Repeated, so that stencils are made and used.
  for (const std::string& event : events) seeds.push_back(fmt::format("{0}\n{0}\n{0}\n", event));
  seeds.emplace_back("[{\"id\": 1, \"s\": \"]\\\"\"},\r {\"id\": 2, \"l\": [{}]}]\r{\r \"id\": 3\r}{\"id\": 4}");
  return FileTarget("events", seeds, /*is_csv=*/false);
}

inline Target CsvTarget() {
  return FileTarget("csv",
                    {"\xef\xbb\xbfsep=;\r\nid;b;c\r\n1;\"x\n\"\"\";1234.5\r\n;;\n2;;7", "id,b\n1,true\n2,\n",
                     ", id, b,\r0, \"1\", \"x\" ,\r"},
                    /*is_csv=*/true);
}

inline Target AvroMessagesTarget() {
  const auto schemas = SchemasOf("event.avsc", R"({"type": "record", "name": "e", "fields": [
      {"name": "before", "type": ["null", {"type": "record", "name": "r", "fields": [
        {"name": "id", "type": "long"}, {"name": "s", "type": ["null", "string"]},
        {"name": "p", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "m", "type": {"type": "map", "values": {"type": "array", "items": "float"}}},
        {"name": "k", "type": {"type": "enum", "name": "k", "symbols": ["A", "B"]}}]}]},
      {"name": "after", "type": ["null", "r"]}, {"name": "op", "type": "string"}]})");
  return MessageTarget("avro-messages", {"\0\0\0\0\1\0\2\2\2\2x\2\7\2\2k\2\0\0\0\0\0\0\2\2c"s}, schemas);
}

inline Target ProtobufMessagesTarget() {
  const auto schemas = SchemasOf("row.proto", R"(syntax = "proto3"; import "google/protobuf/timestamp.proto";
      message Row { int64 id = 1; string s = 2; repeated sint32 l = 3; map<string, Part> m = 4;
        google.protobuf.Timestamp t = 5; oneof either { double d = 6; Kind k = 7; }
        message Part { fixed32 f = 1; bytes b = 2; } enum Kind { A = 0; B = 1; } })");
  return MessageTarget("protobuf-messages",
                       {"\0\0\0\0\1\0\x08\1\x12\1x\x1a\2\1\2\x22\x08\x0a\1k\x12\3\x12\1y\x2a\2\x08\1\x38\1"s}, schemas);
}

// Parses a pgoutput message, and tries each cell as a value of every type.
inline Target PgoutputTarget() {
  const std::string frame = "w" + std::string(24, '\0');
  std::string change = frame + "I\0\0\0\1N\0\6"s;
  for (const std::string_view text :
       {"-12.50", "2024-03-01 12:00:00.5+00", R"({1,NULL,"a\"b"})", "\\x00ff", "t", "0044-03-15 BC"}) {
    AppendBig(change += 't', static_cast<uint32_t>(text.size()));
    change += text;
  }
  return {
      "pgoutput",
      {change, frame + "R\0\0\0\1public\0t\0d\0\1\1id\0\0\0\0\x17\0\0\0\0"s, frame + "T\0\0\0\1\0\0\0\0\1"s},
      [row = test::RowOf("a boolean, b int, c long, d float, e double, f decimal(12,2), g date, h time, i timestamp, "
                         "j timestamptz, k uuid, l binary, m string, n list<int>, o list<string>, p list<list<long>>")](
          std::string_view bytes) {
        using namespace ingest::postgres;
        const Message message = ParseMessage(bytes);
        const auto* read = std::get_if<RowChange>(&message);
        if (read == nullptr) return;
        for (const Cell& cell : read->after | std::views::take(8)) {
          RowWriter writer(row);
          for (size_t i = 0; i < row.fields.size(); ++i) Accepts([&] { writer[i].AppendText(cell.text); });
        }
      }};
}

// Tries its input as a value of every type in the binary format of COPY.
inline Target BinaryCopyTarget() {
  using namespace ingest::postgres;
  return {"binary_copy",
          {"\0\2\0\0\0\0\0\2\0\x0c\x13\x88\0\0\0\0"s},
          [row = test::RowOf("a boolean, b int, c int, d long, e long, f float, g double, h decimal(38,2), i date, j "
                             "time, k timestamp, l uuid, m binary")](std::string_view bytes) {
            RowWriter writer(row);
            for (size_t i = 0; const Oid type : {kBool, kInt2, kInt4, kInt8, kOid, kFloat4, kFloat8, kNumeric, kPgDate,
                                                 kPgTime, kPgTimestamp, kPgUuid, kBytea}) {
              Accepts([&] { writer[i].AppendBinary(type, bytes); });
              ++i;
            }
          }};
}

}  // namespace meltrun::fuzzing
