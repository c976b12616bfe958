#include "iceberg/records.h"

#include <fmt/format.h>

#include "base/memo.h"
#include "iceberg/arrow_types.h"

namespace meltrun::iceberg {
namespace {

bool IsTemporal(const Type& type) {
  return type.id == TypeId::kDate || type.id == TypeId::kTime || type.is_timestamp();
}
bool IsWhole(const Type& type) { return type.id == TypeId::kInt || type.id == TypeId::kLong; }
bool IsBytes(const Type& type) {
  return type.id == TypeId::kBinary || type.id == TypeId::kFixed || type.id == TypeId::kUuid;
}

// Writers differ in the logical types that they note, such as whether a day is a date.
bool HaveSameLiterals(const Type& a, const Type& b) {
  if (IsTemporal(a) && IsTemporal(b)) return a.time_unit() == b.time_unit();
  return a == b || CanPromote(a, b) || ((IsWhole(a) || IsTemporal(a)) && (IsWhole(b) || IsTemporal(b))) ||
         (IsBytes(a) && (IsBytes(b) || b.id == TypeId::kString));
}

bool IsInMillis(const arrow::DataType& type) {
  return type.id() == arrow::Type::TIME32 ||
         (type.id() == arrow::Type::TIMESTAMP && As<arrow::TimestampType>(type).unit() == arrow::TimeUnit::MILLI);
}

// For a small commit, converting and describing its manifests' types took longer than writing their entries.
SchemaPtr SchemaOfRecords(const Type& type) {
  static Memo<Type, SchemaPtr> schemas;
  return schemas.Get(type, [&] { return ToArrow(type); });
}

}  // namespace

Literal RecordView::ValueAs(const Type& type, int field_id) const {
  const avro::Node* member = NodeOf(field_id);
  Literal value = member ? DatumOf(*member).scalar : Literal();
  if (IsNull(value)) return value;
  const Type stored = FromArrow(*member->field).type;
  if (IsInMillis(*member->field->type())) value = static_cast<int64_t>(Int128{std::get<int64_t>(value)} * 1000);
  if (HaveSameLiterals(stored, type)) return value;
  if (auto converted = FromText(type, ToText(stored, value))) return *std::move(converted);
  throw Error(fmt::format("{} holds {} values that cannot be read as {}", member->field->name(), ToString(stored),
                          ToString(type)));
}

RecordView RecordView::Struct(int field_id) const {
  const avro::Node* member = NodeOf(field_id);
  if (member == nullptr || member->kind != avro::Node::Kind::kRecord) return {node_, {}};
  return {*member, DatumOf(*member).members};
}

std::optional<std::string_view> RecordView::EncodedMap(int field_id, avro::Node::Kind values) const {
  using enum avro::Node::Kind;
  const avro::Node* map = NodeOf(field_id);
  if (map == nullptr) return "";
  const auto is_plain = [](const avro::Node& node, auto kind) { return node.kind == kind && node.branches == 0; };
  const bool is_usual = map->kind == kMap && is_plain(map->children[0], kInt) && is_plain(map->children[1], values);
  return is_usual ? std::optional(DatumOf(*map).items) : std::nullopt;
}

void ForEachRecord(avro::ContainerReader& file, const std::function<void(const RecordView&)>& visit) {
  for (avro::Datum record; file.Next(record);) visit({file.record(), record.members});
}

std::unique_ptr<arrow::ArrayBuilder> NewRecords(const Type& type) { return MakeBatchBuilder(SchemaOfRecords(type)); }

std::string WriteRecords(const Type& type, arrow::ArrayBuilder& structs, const std::string& name,
                         avro::Metadata metadata) {
  // Deflate is the one codec that every Iceberg reader has for metadata.
  return avro::WriteFile(*FinishBatch(SchemaOfRecords(type), structs),
                         {Codec::kDeflate, std::nullopt, name, std::move(metadata)});
}

}  // namespace meltrun::iceberg
