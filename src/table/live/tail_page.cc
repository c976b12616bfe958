// A page is a sequence of parts, each with its length before it and padded to eight bytes. The first is a JSON header.
// Then come the replaced positions of each data file as a deletion vector, and the parts of each batch of changes.
#include "table/live/tail_page.h"

#include "base/bytes.h"
#include "iceberg/arrow_types.h"
#include "iceberg/projection.h"

namespace meltrun::table {
namespace {

using iceberg::Type;

constexpr size_t kPartAlignment = 8;

void AppendPart(std::string& page, std::string_view part) {
  AppendLittle<int64_t>(page, std::ssize(part));
  page.append(part).append(-part.size() % kPartAlignment, '\0');
}

void RequireValidPage(bool holds) {
  if (!holds) throw Error("the uncommitted rows are malformed");
}

class PartReader {
 public:
  explicit PartReader(BufferPtr page) : rest_(std::move(page)) {}

  BufferPtr Next() {
    constexpr int64_t kLengthBytes = sizeof(int64_t);
    RequireValidPage(rest_->size() >= kLengthBytes && rest_->size() % kPartAlignment == 0);
    const auto size = LoadLittle<int64_t>(std::string_view(*rest_));
    RequireValidPage(size >= 0 && size <= rest_->size() - kLengthBytes);
    BufferPtr part = arrow::SliceBuffer(rest_, kLengthBytes, size);
    rest_ = arrow::SliceBuffer(rest_, kLengthBytes + arrow::bit_util::RoundUpToMultipleOf8(size));
    return part;
  }

  BatchPtr NextRows(const SchemaPtr& schema) {
    BatchPtr rows = Deserialized(schema, Next());
    Check(rows->ValidateFull());
    RequireValidPage(std::in_range<int32_t>(rows->num_rows()));
    return rows;
  }

  template <class T>
  std::vector<T> NextValues() {
    const BufferPtr part = Next();
    RequireValidPage(part->size() % sizeof(T) == 0);
    return LoadAll<T>(std::string_view(*part));
  }

 private:
  BufferPtr rest_;
};

// The type of ChangeBatch::old_keys.
Type OldKeyType(const WriterSchema& schema) {
  Type key = Type::Struct({});
  for (const std::string& name : schema.key) key.fields.push_back(*PathNamed(schema.row, name).field);
  return schema.key.empty() ? schema.row : key;
}

// Batches have the columns that the writer had when they came, and a page has one type for all.
void AppendRows(std::string& page, const arrow::RecordBatch& rows, const Type& type) {
  const iceberg::Projection projection(iceberg::FromArrow(*rows.schema()), type, iceberg::Projection::Match::kByName);
  AppendPart(page, std::string_view(*Serialized(*projection(rows))));
}

void AppendBatch(std::string& page, const ChangeBatch& batch, const WriterSchema& schema) {
  Json unchanged = Json::object();
  for (const auto& [column, marks] : batch.unchanged) {
    for (const ChangeBatch::Unchanged& mark : marks) unchanged[column].push_back({mark.row, mark.needs_old_row});
  }
  AppendPart(page, JsonText({{"truncates", batch.truncates},
                             {"has_old_keys", batch.old_keys != nullptr},
                             {"unchanged", std::move(unchanged)}}));
  AppendRows(page, *batch.rows, schema.row);
  if (batch.old_keys) AppendRows(page, *batch.old_keys, OldKeyType(schema));
  AppendPart(page, BytesOf<ChangeBatch::Step>(batch.steps));
  AppendPart(page, BytesOf<int32_t>(batch.new_rows));
}

ChangeBatch ReadBatch(PartReader& parts, const SchemaPtr& row, const SchemaPtr& old_key, bool has_key) {
  const Json header = ParseJson(std::string_view(*parts.Next()));
  ChangeBatch batch{.truncates = header.at("truncates"), .rows = parts.NextRows(row)};
  if (header.at("has_old_keys") == true) batch.old_keys = parts.NextRows(old_key);
  batch.steps = parts.NextValues<ChangeBatch::Step>();
  batch.new_rows = parts.NextValues<int32_t>();

  const auto is_in = [](const BatchPtr& rows, int32_t index) { return index >= 0 && index < rows->num_rows(); };
  RequireValidPage(has_key ? batch.old_keys != nullptr : batch.steps.empty());
  for (const auto [old_index, index] : batch.steps) {
    const bool has_old = old_index != ChangeBatch::kNone;
    RequireValidPage(index == ChangeBatch::kNone ? has_old : is_in(batch.rows, index));
    RequireValidPage(!has_old || is_in(batch.old_keys, old_index));
  }
  for (const int32_t index : batch.new_rows) RequireValidPage(is_in(batch.rows, index));
  for (const auto& [column, marks] : header.at("unchanged").items()) {
    for (const Json& mark : marks)
      RequireValidPage(is_in(batch.rows, batch.unchanged[column].emplace_back(mark.at(0), mark.at(1)).row));
  }
  return batch;
}

}  // namespace

TailPage TailPage::Of(const Tail& whole, int64_t first, int64_t bytes_max) {
  TailPage page{whole, first, whole.changes.size(), whole.changes.bytes()};
  page.tail.changes = whole.changes.From(first, bytes_max);
  return page;
}

std::string TailPage::Encode() const {
  const WriterSchema& schema = tail.schema;
  Json header = {{"uuid", tail.table_uuid},
                 {"sequence_number", tail.sequence_number},
                 {"advances", Json::array()},
                 {"id", tail.id},
                 {"row", ToJson(schema.row)},
                 {"key", schema.key},
                 {"owns_schema", schema.owns_schema},
                 {"is_partial", schema.is_partial},
                 {"dropped_ids", schema.dropped_ids},
                 {"new_names", schema.new_names},
                 {"keeps_old_rows", schema.keeps_old_rows},
                 {"batches", tail.changes.batches().size()},
                 {"first", first},
                 {"total_size", total_size},
                 {"total_bytes", total_bytes}};
  for (const auto& [source, from, to] : tail.advances) header["advances"].push_back(Json::array({source, from, to}));
  if (tail.replaced) {
    header["replaced_in"] = tail.replaced->snapshot_id;
    header["files"] = std::vector(std::from_range, tail.replaced->positions | std::views::keys);
  }
  std::string page;
  page.reserve(tail.changes.bytes());
  AppendPart(page, JsonText(header));
  if (tail.replaced) {
    for (const iceberg::Bitmap& rows : tail.replaced->positions | std::views::values)
      AppendPart(page, iceberg::EncodeVector(rows));
  }
  for (const ChangesPtr& batch : tail.changes.batches()) AppendBatch(page, *batch, schema);
  return page;
}

TailPage TailPage::Decode(const BufferPtr& bytes) {
  PartReader parts(bytes);
  const Json header = ParseJson(std::string_view(*parts.Next()));
  // Member by member, since GCC 15 destroys those of a nested initializer twice if a later one throws.
  TailPage page;
  header.at("first").get_to(page.first);
  header.at("total_size").get_to(page.total_size);
  header.at("total_bytes").get_to(page.total_bytes);
  Tail& tail = page.tail;
  header.at("uuid").get_to(tail.table_uuid);
  header.at("sequence_number").get_to(tail.sequence_number);
  header.at("id").get_to(tail.id);
  tail.schema.row = iceberg::TypeFromJson(header.at("row"));
  header.at("key").get_to(tail.schema.key);
  header.at("owns_schema").get_to(tail.schema.owns_schema);
  header.at("is_partial").get_to(tail.schema.is_partial);
  header.at("dropped_ids").get_to(tail.schema.dropped_ids);
  header.at("new_names").get_to(tail.schema.new_names);
  tail.schema.keeps_old_rows = header.value("keeps_old_rows", false);
  for (const Json& advance : header.at("advances"))
    tail.advances.push_back({advance.at(0), advance.at(1), advance.at(2)});
  if (header.contains("replaced_in")) {
    const auto replaced = std::make_shared<ReplacedRows>(header["replaced_in"]);
    for (const std::string path : header.at("files"))
      replaced->positions[path] = iceberg::DecodeVector(std::string_view(*parts.Next()));
    tail.replaced = replaced;
  }
  const SchemaPtr row = ToArrow(tail.schema.row);
  const SchemaPtr old_key = ToArrow(OldKeyType(tail.schema));
  for (int64_t left = header.at("batches"); left > 0; --left)
    tail.changes.Add(ReadBatch(parts, row, old_key, !tail.schema.key.empty()));
  return page;
}

}  // namespace meltrun::table
