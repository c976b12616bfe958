// Fuzz targets for a table's files, and for the filters and declarations that users write.
#pragma once

#include "avro/container.h"
#include "base/hash.h"
#include "fuzzing/target.h"
#include "iceberg/manifest.h"
#include "iceberg/pruning.h"
#include "iceberg/puffin.h"
#include "iceberg/sort_order.h"
#include "iceberg/variant_json.h"
#include "iceberg/view_metadata.h"
#include "parquet/reader.h"
#include "parquet/writer.h"
#include "table/live/tail_page.h"
#include "testing/support.h"

namespace meltrun::fuzzing {

inline const iceberg::TableMetadata& SampleTable() {
  static const iceberg::TableMetadata kTable = test::TableOf(
      "id long, name string, price decimal(9,2), day date, x double, tags list<string>, at struct<ok: boolean>, "
      "attrs map<string,int>",
      "name, bucket(4, id), month(day)");
  return kTable;
}

inline const BatchPtr& SampleRows() {
  static const BatchPtr kRows = test::BatchOf(SampleTable().schema().row, R"([
      [1, "a", "1.50", 19000, 0.5, ["x", null], [true], [["k", 1]]], [-7, "a", null, null, null, [], null, null]])");
  return kRows;
}

// Copies `bytes` to an allocation of their exact size, so that a sanitizer sees a read past the end.
inline BufferPtr BufferOf(std::string_view bytes) {
  return arrow::Buffer::FromVector(std::vector(bytes.begin(), bytes.end()));
}

// Rewrites an Avro file without compression. Mutating compressed bytes would only exercise the codec's own checks.
inline std::string Uncompressed(const std::string& avro_file) {
  avro::ContainerReader reader(BufferOf(avro_file));
  return avro::WriteFile(*reader.Next(), {.codec = Codec::kNone, .metadata = reader.metadata()});
}

inline Target AvroTarget() {
  std::vector<std::string> seeds;
  for (const Codec codec : {Codec::kNone, Codec::kDeflate, Codec::kSnappy, Codec::kZstd})
    seeds.push_back(avro::WriteFile(*SampleRows(), {.codec = codec}));
  return {"avro", seeds, [](std::string_view bytes) {
            avro::ContainerReader reader(BufferOf(bytes));
            iceberg::FromArrow(*reader.schema());
            if (bytes.size() % 2 == 1 && reader.schema()->num_fields() > 0) reader.Select({0});
            while (const BatchPtr batch = reader.Next()) Invariant(batch->Validate().ok());
          }};
}

inline Target ManifestTarget() {
  using namespace iceberg;
  const DataFile file{
      .path = "s3://lake/a.parquet",
      .partition = {0, {"a", int64_t{1}, int64_t{600}}},
      .record_count = 10,
      .metrics = FileMetrics({{1, {.values = 10, .nulls = 0, .lower = "12345678", .upper = "12345679"}}}),
      .split_offsets = {4}};
  auto [bytes, manifest] =
      WriteManifest({{EntryStatus::kAdded, std::make_shared<DataFile>(file)}}, {.id = 9}, SampleTable());
  manifest.first_row_id = 100;
  const std::string list = WriteManifestList({manifest}, {}, 3);
  return {"manifest", {Uncompressed(bytes), Uncompressed(list)}, [manifest](std::string_view input) {
            if (input.contains("manifest_path")) {
              ReadManifestList(BufferOf(input), {{"total-data-files", "1"}});
              return;
            }
            for (const ManifestEntry& entry : ReadManifest(BufferOf(input), manifest, SampleTable())) {
              for (const FieldPath& path : PrimitivePaths(SampleTable().schema().row))
                Range::Of(*path.field, *entry.file);
              SampleTable().NameOf(entry.file->partition);
            }
          }};
}

// Decodes a deletion vector. The input gets a correct length and checksum, as a faulty writer would give it.
inline Target PuffinTarget() {
  iceberg::Bitmap positions{1, 5, 70'000, uint64_t{1} << 33U};
  positions.addRange(200'000, 200'500);
  const std::string blob = iceberg::EncodeVector(positions);
  return {"puffin", {blob.substr(4, blob.size() - 8)}, [](std::string_view body) {
            std::string framed;
            AppendBig(framed, static_cast<uint32_t>(body.size()));
            AppendBig(framed += body, Crc32(body));
            iceberg::Bitmap read = iceberg::DecodeVector(framed);
            const uint64_t count = read.cardinality();
            read |= iceberg::Bitmap{0, 3, 70'001, 200'600};
            Invariant(read.cardinality() >= count && iceberg::DecodeVector(iceberg::EncodeVector(read)) == read);
          }};
}

// Takes its input both as a variant and as JSON.
inline Target VariantTarget() {
  const std::string json = R"({"a": [1, -300, 1.50, 2e30, null, true], "b": {"a": "text"}})";
  return {"variant", {json, EncodeVariant(iceberg::ParseVariant(json))}, [](std::string_view input) {
            const std::string encoded = EncodeVariant(
                input.starts_with('{') ? iceberg::ParseVariant(input) : DecodeVariant(iceberg::SplitVariant(input)));
            const iceberg::Variant decoded = DecodeVariant(iceberg::SplitVariant(encoded));
            Invariant(EncodeVariant(decoded) == encoded && Json::accept(ToJsonText(decoded)));
          }};
}

// Decodes a page of uncommitted changes, and folds them as a reader would.
inline Target TailPageTarget() {
  const iceberg::Type row = test::RowOf("id long, name string, tags list<string>");
  table::Tail tail{.advances = {{"source", 1, 2}}, .id = 1, .schema = {row, {"id"}}};
  tail.changes.Add({.rows = test::BatchOf(row, R"([[1, "a", ["x"]], [2, null, null]])"),
                    .old_keys = test::BatchOf(test::RowOf("id long"), "[[3]]"),
                    .steps = {{.row = 0}, {.old_key = 0, .row = 1}},
                    .unchanged = {{"name", {{.row = 1, .needs_old_row = false}}}},
                    .new_rows = {0}});
  tail.replaced = std::make_shared<const table::ReplacedRows>(table::ReplacedRows{7, {{"file", iceberg::Bitmap{4}}}});
  return {"tail-page", {table::TailPage::Of(tail, 0, kMiB).Encode()}, [row](std::string_view bytes) {
            const auto page = table::TailPage::Decode(arrow::Buffer::FromString(std::string(bytes)));
            page.tail.changes.Fold(
                row, page.tail.schema.key.empty() ? iceberg::Type::Struct({}) : Select(row, {row.fields[0].id}));
          }};
}

inline Target ParquetTarget() {
  std::vector<std::string> seeds;
  for (const bool is_delta : {false, true}) {
    std::string& file = seeds.emplace_back();
    parquet::Writer writer(SampleRows()->schema(), {.codec = "uncompressed", .delta_encoding = is_delta},
                           [&](std::string_view bytes) { file += bytes; });
    writer.Write(SampleRows());
    writer.Close();
  }
  return {"parquet", seeds, [](std::string_view bytes) {
            const BufferPtr file = BufferOf(bytes);
            const parquet::Reader reader(
                file, file->size(), [](const auto&) -> std::vector<LazyBytes> { throw Error("the file is cut off"); });
            const std::vector columns(std::from_range, std::views::iota(0, reader.schema()->num_fields()));
            if (columns.empty()) return;
            const auto cursor = reader.Read({.columns = columns, .compact = bytes.size() % 2 == 1});
            while (const std::optional<RowRange> rows = cursor->Next()) {
              for (const int column : columns) Invariant(cursor->Read(column, *rows, {})->length() == rows->size());
            }
          }};
}

inline Target MetadataTarget() {
  iceberg::TableMetadata sample = SampleTable();
  sample.location = "s3://lake/t";
  sample.uuid = "9c12d441-03fe-4693-9a96-a0705ddf69c1";
  SetDefaultSortOrder(sample, ParseSortOrder("name desc, id", sample.schema().row));
  for (const int64_t id : {1, 2}) {
    sample.snapshots[id] = std::make_shared<iceberg::Snapshot>(id, id - 1, id, id, "s3://lake/t/list.avro");
    sample.snapshot_log.emplace_back(id, id);
  }
  sample.refs["main"].snapshot_id = 2;
  return {"metadata", {SerializeMetadata(sample)}, [](std::string_view text) {
            const iceberg::TableMetadata table = iceberg::ParseMetadata(text);
            table.Ancestry();
            ToArrow(table.schema().row);
            table.PartitionType(table.default_spec_id);
            const std::string written = SerializeMetadata(table);
            Invariant(Accepts([&] { Invariant(SerializeMetadata(iceberg::ParseMetadata(written)) == written); }));
          }};
}

inline Target ViewMetadataTarget() {
  using namespace iceberg;
  ViewMetadata sample{.uuid = "9c12d441-03fe-4693-9a96-a0705ddf69c1",
                      .location = "s3://lake/v",
                      .schemas = SampleTable().schemas,
                      .properties = {{"version.history.num-entries", "2"}}};
  const ViewVersion first{.representations = {SqlRepresentation("from t", "duckdb"), {{"type", "plan"}}},
                          .default_namespace = {"eu", "shop"}};
  SetCurrentVersion(sample, AddVersion(sample, first), 1);
  SetCurrentVersion(sample,
                    AddVersion(sample, {.representations = Json::array({SqlRepresentation("select 1", "Spark")})}), 2);
  return {"view-metadata", {JsonText(ToJson(sample))}, [first](std::string_view text) {
            const ViewMetadata view = ParseViewMetadata(text);
            const std::string written = JsonText(ToJson(view));
            Invariant(Accepts([&] { Invariant(JsonText(ToJson(ParseViewMetadata(written))) == written); }));
            ViewMetadata next = view;
            SetCurrentVersion(next, AddVersion(next, first), 3);
            ExpireVersions(next);
            LostDialects(view, next);
            Invariant(Accepts([&] { ParseViewMetadata(JsonText(ToJson(next))); }));
          }};
}

inline Target PredicateTarget() {
  return {"predicate",
          {"id in (1, -2) and not (name like 'a%' or price between 1.5 and 2) or at.ok = true",
           R"("day" >= '2024-03-01' and x is not null and x <> 1e9)"},
          [](std::string_view text) {
            const iceberg::Type& row = SampleTable().schema().row;
            const iceberg::Predicate predicate = ParsePredicate(text, row);
            std::vector<uint8_t> matches(SampleRows()->num_rows(), 1);
            predicate.Evaluate(row, *SampleRows(), matches);
            predicate.Negated().Evaluate(row, *SampleRows(), matches);
            Invariant(!std::ranges::contains(matches, 1));
            OnPartitions(predicate, SampleTable().spec(), row);
          }};
}

inline Target DeclarationTarget() {
  return {"declaration",
          {"struct<a: list<decimal(10,2)>, b map<string,fixed[4]>, c timestamptz>", "bucket(16, id), day(day), at.ok",
           "truncate(4, name) desc nulls first, id"},
          [](std::string_view text) {
            const iceberg::Type& row = SampleTable().schema().row;
            if (Accepts([&] { ToString(iceberg::ParseType(text)); }) || Accepts([&] { ParsePartitionSpec(text, row); }))
              return;
            ParseSortOrder(text, row);
          }};
}

}  // namespace meltrun::fuzzing
