#include "avro/datum.h"
#include "decode/connect_schema.h"
#include "decode/message_type.h"
#include "decode/row_readers.h"
#include "decode/value_decoder.h"
#include "iceberg/arrow_types.h"

namespace meltrun::ingest {
namespace {

using avro::Node;
using iceberg::Type;
using iceberg::TypeId;
using AvroKind = Node::Kind;

bool HasVariableScale(const Node& node) {
  return node.meaning == kVariableScaleDecimal && node.children.size() == 2 &&
         node.children[0].kind == AvroKind::kInt && node.children[1].kind == AvroKind::kBytes;
}

Type TypeOfAvro(const Node& node) {
  constexpr int kUnknownPrecision = 64;  // What Kafka Connect says where it does not know.
  const bool is_wide = node.precision > kDecimalPrecisionMax && node.precision != kUnknownPrecision;
  if (HasVariableScale(node)) return WideDecimal();
  if (const auto logical = LogicalTypeNamed(node.meaning)) return {logical->id};
  Type type = iceberg::FromArrow(*node.field).type;
  if (is_wide) return WideDecimal(type.scale);
  if (!type.is_nested()) return type;
  type.fields.clear();
  for (const Node& child : node.children)
    type.fields.push_back({.name = child.field->name(), .type = TypeOfAvro(child)});
  return type;
}

int64_t AvroTimeUnit(const Node& node) {
  const auto logical = LogicalTypeNamed(node.meaning);
  return logical ? logical->unit() : TimeUnitOf(*node.field->type());
}

void AppendAvroDecimal(std::string_view bytes, int64_t scale, ValueDecoder& target) {
  const std::optional<Decimal> number = DecimalOfBytes(bytes, scale);
  if (!number) throw Error("an Avro decimal is empty or has over 38 digits");
  target.AppendExact(*number);
}

int ScaleOf(const Node& decimal) { return As<arrow::DecimalType>(*decimal.field->type()).scale(); }

// Appends the default value of a field. An Avro schema writes bytes as Latin-1 characters.
void AppendAvroDefault(const Node& node, ValueDecoder& target) {
  const Json& value = node.default_value;
  if (value.is_boolean()) return target.AppendBoolean(value);
  if (value.is_number_integer()) return target.AppendCount(value, AvroTimeUnit(node));
  if (value.is_number()) return target.AppendDouble(value);
  if (value == Json::array() && target.type().id == TypeId::kList) return target.BeginItems();
  if (!value.is_string()) return target.AppendNull();
  const std::string text = value;
  if (node.field->type()->id() == arrow::Type::STRING) return target.AppendString(text);
  const std::string bytes = FromLatin1(text).value_or("");
  if (node.kind == AvroKind::kDecimal) return AppendAvroDecimal(bytes, ScaleOf(node), target);
  target.AppendBinary(bytes);
}

// Reads the values of one node of an Avro schema into a ValueDecoder.
class AvroPlan {
 public:
  AvroPlan(const Node& node, ValueDecoder* target)
      : node_(&node),
        target_(target),
        is_text_(node.field->type()->id() == arrow::Type::STRING),
        has_variable_scale_(HasVariableScale(node)),
        unit_(AvroTimeUnit(node)) {
    if (target == nullptr || node.children.empty() || has_variable_scale_) return;
    const TypeId id = node.kind == AvroKind::kArray ? TypeId::kList
                      : node.kind == AvroKind::kMap ? TypeId::kMap
                                                    : TypeId::kStruct;
    target->Expect(id);
    for (size_t i = 0; const Node& child : node.children) {
      ValueDecoder* own = id != TypeId::kStruct            ? &target->child(i++)
                          : HoldsValues(TypeOfAvro(child)) ? target->FindMember(child.field->name())
                                                           : nullptr;
      children_.emplace_back(child, own);
    }
  }

  void Read(std::string_view& input) const {
    if (avro::TakeNull(input, *node_)) return target_->AppendNull();
    ReadPresent(input);
  }

  // Reads a value that is known not to be null.
  void ReadPresent(std::string_view& input) const {
    switch (node_->kind) {
      case AvroKind::kNull: return target_->AppendNull();
      case AvroKind::kBoolean: return target_->AppendBoolean(avro::TakeFixed(input, 1)[0] != 0);
      case AvroKind::kInt:
      case AvroKind::kLong: return target_->AppendCount(avro::TakeLong(input), unit_);
      case AvroKind::kFloat: return target_->AppendDouble(LoadLittle<float>(avro::TakeFixed(input, 4)));
      case AvroKind::kDouble: return target_->AppendDouble(LoadLittle<double>(avro::TakeFixed(input, 8)));
      case AvroKind::kBytes:
        if (is_text_) return target_->AppendString(avro::TakeBytes(input));
        return target_->AppendBinary(avro::TakeBytes(input));
      case AvroKind::kFixed: return target_->AppendBinary(avro::TakeFixed(input, node_->size));
      case AvroKind::kDecimal:
        return AppendAvroDecimal(node_->size > 0 ? avro::TakeFixed(input, node_->size) : avro::TakeBytes(input),
                                 ScaleOf(*node_), *target_);
      case AvroKind::kEnum:
        return target_->AppendString(node_->symbols[avro::TakeIndex(input, std::ssize(node_->symbols))]);
      case AvroKind::kRecord:
        if (has_variable_scale_) return ReadVariableScale(input);
        return ReadMembers(children_, input);
      case AvroKind::kUnion: {
        const AvroPlan& branch = children_[avro::TakeIndex(input, std::ssize(children_))];
        if (branch.node_->kind == AvroKind::kNull) return target_->AppendNull();
        return ReadMembers({&branch, 1}, input);
      }
      case AvroKind::kArray:
      case AvroKind::kMap:
        target_->BeginItems();
        avro::TakeItems(input, [&] {
          for (const AvroPlan& child : children_) child.Read(input);
        });
        return target_->EndItems();
    }
  }

 private:
  void ReadMembers(std::span<const AvroPlan> members, std::string_view& input) const {
    target_->BeginStruct();
    for (const AvroPlan& member : members) {
      if (member.target_ == nullptr) {
        avro::SkipValue(input, *member.node_);
      } else {
        target_->BeginMember(*member.target_);
        member.Read(input);
      }
    }
    target_->EndStruct();
  }

  void ReadVariableScale(std::string_view& input) const {
    const int64_t scale = avro::TakeLong(input);
    AppendAvroDecimal(avro::TakeBytes(input), scale, *target_);
  }

  const Node* node_;
  ValueDecoder* target_;  // Null if the node's values are skipped.
  bool is_text_;
  bool has_variable_scale_;
  int64_t unit_;
  std::vector<AvroPlan> children_;
};

// Throws if bytes are left over. Avro has no tags, so that is the only sign of a message written with another schema.
void RequireAllRead(std::string_view rest) {
  if (!rest.empty())
    throw Error("the Avro record is longer than its schema says",
                "Check that it is read with the schema that wrote it.");
}

class AvroType final : public MessageType {
 public:
  AvroType(const Node& record, bool is_top) : record_(record), is_top_(is_top) {
    for (const Node& child : record.children) {
      members.push_back({child.field->name()});
      if (is_top && child.kind == AvroKind::kRecord) members.back().type = std::make_unique<AvroType>(child, false);
    }
  }

  Columns Describe() const override { return Columns::Described(TypeOfAvro(record_)); }

  Defaults DefaultValues() const override {
    Defaults defaults;
    for (const Node& child : record_.children) {
      if (child.default_value.is_null()) continue;
      defaults[child.field->name()] = [&child](ValueDecoder& target) { AppendAvroDefault(child, target); };
    }
    return defaults;
  }

  int64_t LongIn(std::string_view part) const override { return avro::TakeLong(part); }

  Reader Bind(ValueDecoder& row) const override {
    return [plan = AvroPlan(is_bare ? record_.children[0] : record_, &row), this](std::string_view& input) {
      if (is_bare) {
        plan.Read(input);
      } else {
        plan.ReadPresent(input);
      }
      if (is_top_) RequireAllRead(input);
    };
  }

  void Split(std::string_view& message, std::span<std::string_view> parts, const TakeStruct& take) const override {
    for (int i = 0; const Node& child : record_.children) {
      std::string_view start = message;
      std::string_view& part = parts[i++] = {};
      if (avro::TakeNull(start, child) || (take && child.kind == AvroKind::kRecord && take(i - 1, start))) {
        message = start;
        continue;
      }
      avro::SkipValue(message, child);
      if (child.kind == AvroKind::kRecord || child.kind == AvroKind::kLong) part = {start.begin(), message.begin()};
      if (child.kind == AvroKind::kBytes) part = avro::TakeBytes(start);
      if (child.kind == AvroKind::kEnum) part = child.symbols[avro::TakeIndex(start, std::ssize(child.symbols))];
      if (child.kind == AvroKind::kBoolean) part = start[0] != 0 ? "true" : "false";
    }
    if (is_top_) RequireAllRead(message);
  }

 private:
  const Node& record_;
  bool is_top_;
};

class AvroSchema final : public WriterSchema {
 public:
  AvroSchema(Node record, bool is_bare) : record_(std::move(record)) { type_.is_bare = is_bare; }

  const MessageType& TakeType(std::string_view&) const override { return type_; }
  const MessageType& TypeNamed(const std::string&) const override { return type_; }

 private:
  Node record_;
  AvroType type_{record_, /*is_top=*/true};
};

}  // namespace

std::unique_ptr<WriterSchema> CompileAvro(const std::vector<SchemaText>& texts) {
  std::vector<Json> referenced;
  for (const SchemaText& one : texts) referenced.push_back(Json::parse(one.text));
  Json schema = std::move(referenced.back());
  referenced.pop_back();
  const bool is_bare = !schema.is_object() || schema.value("type", Json()) != "record";
  if (is_bare) schema = {{"type", "record"}, {"fields", Json::array({{{"name", "value"}, {"type", schema}}})}};
  return std::make_unique<AvroSchema>(avro::Compile(schema, referenced), is_bare);
}

}  // namespace meltrun::ingest
