#include "decode/protobuf_messages.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <google/protobuf/descriptor.pb.h>

#include "base/datetime.h"
#include "decode/connect_schema.h"
#include "decode/protobuf_wire.h"
#include "decode/value_decoder.h"

namespace meltrun::ingest {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using iceberg::Type;
using namespace iceberg::type_ids;
// The message types that a field is nested in. They reveal a recursive type.
using Enclosing = std::vector<const Descriptor*>;

// What a Protobuf message becomes in a table. Well-known types stand for a single value.
enum class MessageRole { kPlainStruct, kWrapper, kInstant, kDay, kTimeOfDay, kNumber, kOpaqueBytes };

MessageRole RoleOf(const Descriptor& message, const Enclosing& enclosing) {
  static const std::map<std::string_view, MessageRole> kKnown = {{"google.protobuf.Timestamp", MessageRole::kInstant},
                                                                 {"google.type.Date", MessageRole::kDay},
                                                                 {"google.type.TimeOfDay", MessageRole::kTimeOfDay},
                                                                 {"confluent.type.Decimal", MessageRole::kNumber}};
  if (const auto known = kKnown.find(message.full_name()); known != kKnown.end()) return known->second;
  if (message.file()->name() == "google/protobuf/wrappers.proto") return MessageRole::kWrapper;
  // Iceberg has no recursive types and no empty structs, so such messages are stored as bytes.
  return std::ranges::contains(enclosing, &message) || message.field_count() == 0 ? MessageRole::kOpaqueBytes
                                                                                  : MessageRole::kPlainStruct;
}

// The parameters that Confluent's converter attaches to a field, such as "connect.name" and "scale".
Properties ParametersOf(const FieldDescriptor& field) {
  constexpr int kFieldMeta = 1088;
  Properties parameters;
  const std::string options = field.options().SerializeAsString();
  ForEachWireField(LastWireValue(options, kFieldMeta).bytes, [&](int number, const WireValue& entry) {
    if (number == 2) parameters.emplace(LastWireValue(entry.bytes, 1).bytes, LastWireValue(entry.bytes, 2).bytes);
  });
  return parameters;
}

std::optional<LogicalType> LogicalTypeOf(const FieldDescriptor& field) {
  return LogicalTypeNamed(TextProperty(ParametersOf(field), "connect.name"));
}

Type TypeOfMessage(const Descriptor& message, Enclosing enclosing);

// The type of one value of `field`, even if the field is repeated.
Type TypeOfItem(const FieldDescriptor& field, const Enclosing& enclosing) {
  if (const auto logical = LogicalTypeOf(field)) return {logical->id};
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL: return {kBoolean};
    case FieldDescriptor::CPPTYPE_INT32: return {kInt};
    case FieldDescriptor::CPPTYPE_UINT32:
    case FieldDescriptor::CPPTYPE_INT64: return {kLong};
    case FieldDescriptor::CPPTYPE_UINT64: return Type::Decimal(20, 0);
    case FieldDescriptor::CPPTYPE_FLOAT: return {kFloat};
    case FieldDescriptor::CPPTYPE_DOUBLE: return {kDouble};
    case FieldDescriptor::CPPTYPE_MESSAGE: break;
    default: return {field.type() == FieldDescriptor::TYPE_BYTES ? kBinary : kString};
  }
  switch (RoleOf(*field.message_type(), enclosing)) {
    case MessageRole::kWrapper: return TypeOfItem(*field.message_type()->field(0), enclosing);
    case MessageRole::kInstant: return {kTimestampTz};
    case MessageRole::kDay: return {kDate};
    case MessageRole::kTimeOfDay: return {kTime};
    case MessageRole::kOpaqueBytes: return {kBinary};
    case MessageRole::kPlainStruct: return TypeOfMessage(*field.message_type(), enclosing);
    case MessageRole::kNumber: break;
  }
  const Properties parameters = ParametersOf(field);
  const int64_t scale = IntegerProperty(parameters, "scale", -1);
  const int64_t precision = IntegerProperty(parameters, "precision", kDecimalPrecisionMax);
  if (scale < 0 || std::max(scale, precision) > kDecimalPrecisionMax)
    return WideDecimal(static_cast<int>(std::clamp<int64_t>(scale, 0, kDecimalPrecisionMax)));
  return Type::Decimal(static_cast<int>(std::clamp<int64_t>(precision, std::max(scale, 1L), kDecimalPrecisionMax)),
                       static_cast<int>(scale));
}

Type TypeOfMessage(const Descriptor& message, Enclosing enclosing) {
  enclosing.push_back(&message);
  Type row = Type::Struct({});
  for (int i = 0; i < message.field_count(); ++i) {
    const FieldDescriptor& field = *message.field(i);
    Type type = TypeOfItem(field, enclosing);
    if (field.is_repeated())
      type = field.is_map() ? Type::Map(type.fields[0], type.fields[1]) : Type::List({.type = type});
    row.fields.push_back({.name = std::string(field.name()), .type = type});
  }
  return row;
}

unsigned WireKindOf(const FieldDescriptor& field) {
  switch (field.type()) {
    case FieldDescriptor::TYPE_DOUBLE:
    case FieldDescriptor::TYPE_FIXED64:
    case FieldDescriptor::TYPE_SFIXED64: return WireValue::kFixed64;
    case FieldDescriptor::TYPE_FLOAT:
    case FieldDescriptor::TYPE_FIXED32:
    case FieldDescriptor::TYPE_SFIXED32: return WireValue::kFixed32;
    default: return field.cpp_type() < FieldDescriptor::CPPTYPE_STRING ? WireValue::kVarint : WireValue::kBytes;
  }
}

// Reads the values of one Protobuf field into a ValueDecoder. Fields come in any order, so all fields of a message are
// gathered before any is appended.
class ProtobufPlan {
 public:
  ProtobufPlan(const Descriptor& message, ValueDecoder& target) : target_(&target) { AddMembers(message, target, {}); }

  ProtobufPlan(const FieldDescriptor& field, ValueDecoder& target, const Enclosing& enclosing)
      : field_(&field), target_(&target), item_(&target), wire_kind_(WireKindOf(field)) {
    if (field.is_repeated()) target.Expect(field.is_map() ? kMap : kList);
    if (field.is_repeated() && !field.is_map()) item_ = &target.child(0);
    if (const auto logical = LogicalTypeOf(field)) unit_ = logical->unit();
    const Descriptor* message = field.message_type();
    if (message == nullptr) return;
    role_ = RoleOf(*message, enclosing);
    if (field.is_map()) {
      Enclosing inner = enclosing;
      inner.push_back(message);
      for (const int i : {0, 1}) AddMember(*message->field(i), target.child(i), inner);
    } else if (role_ == MessageRole::kWrapper) {
      AddMember(*message->field(0), *item_, enclosing);
      members_[0].unit_ = unit_;
    } else if (role_ == MessageRole::kPlainStruct) {
      AddMembers(*message, *item_, enclosing);
    }
  }

  void AppendMessage(std::string_view message, ValueDecoder& target) {
    Gather(message);
    target.BeginStruct();
    for (ProtobufPlan& member : members_) {
      target.BeginMember(*member.target_);
      member.AppendGathered(/*may_be_null=*/true);
    }
    target.EndStruct();
  }

 private:
  void AddMember(const FieldDescriptor& field, ValueDecoder& target, const Enclosing& enclosing) {
    member_numbered_[field.number()] = members_.size();
    members_.emplace_back(field, target, enclosing);
  }

  void AddMembers(const Descriptor& message, ValueDecoder& target, Enclosing enclosing) {
    target.Expect(kStruct);
    enclosing.push_back(&message);
    for (int i = 0; i < message.field_count(); ++i) {
      if (ValueDecoder* member = target.FindMember(message.field(i)->name()))
        AddMember(*message.field(i), *member, enclosing);
    }
  }

  void Gather(std::string_view message) {
    for (ProtobufPlan& member : members_) member.values_.clear();
    ForEachWireField(message, [&](int number, const WireValue& value) {
      const auto index = member_numbered_.find(number);
      if (index == member_numbered_.end()) return;
      ProtobufPlan& member = members_[index->second];
      if (const auto* choice = member.field_->real_containing_oneof()) {
        for (ProtobufPlan& other : members_) {
          if (&other != &member && other.field_->real_containing_oneof() == choice) other.values_.clear();
        }
      }
      member.Keep(value);
    });
  }

  void Keep(const WireValue& value) {
    if (value.kind == wire_kind_) return values_.push_back(value);
    if (value.kind != WireValue::kBytes || !field_->is_repeated()) {
      throw Error(fmt::format("the Protobuf field {} is not of the type that its schema says", field_->name()),
                  "Check that the record is read with the schema that wrote it.");
    }
    for (std::string_view packed = value.bytes; !packed.empty();) values_.push_back(TakeWireValue(packed, wire_kind_));
  }

  void AppendGathered(bool may_be_null) {
    if (field_->is_repeated()) return AppendItems();
    if (values_.empty() && may_be_null && field_->has_presence()) return target_->AppendNull();
    if (values_.empty()) return AppendItem({});
    if (values_.size() == 1 || field_->message_type() == nullptr) return AppendItem(values_.back());
    std::string merged;  // Protobuf merges the occurrences of a message field, which equals concatenating them.
    for (const WireValue& part : values_) merged += part.bytes;
    AppendItem({.bytes = merged});
  }

  void AppendItems() {
    if (field_->is_map() && values_.size() > 1) KeepLastOfEachKey();
    target_->BeginItems();
    for (const WireValue& value : values_) {
      if (!field_->is_map()) {
        AppendItem(value);
        continue;
      }
      Gather(value.bytes);
      for (ProtobufPlan& part : members_) part.AppendGathered(/*may_be_null=*/false);
    }
    target_->EndItems();
  }

  void KeepLastOfEachKey() {
    absl::flat_hash_map<std::pair<uint64_t, std::string_view>, size_t> place_of_key;
    for (const WireValue& entry : std::exchange(values_, {})) {
      const WireValue key = LastWireValue(entry.bytes, 1);
      const auto [place, is_new] = place_of_key.try_emplace(
          std::pair(key.number, key.kind == WireValue::kBytes ? key.bytes : ""), values_.size());
      (is_new ? values_.emplace_back() : values_[place->second]) = entry;
    }
  }

  void AppendInteger(int64_t number) { item_->AppendCount(number, unit_); }

  void AppendItem(const WireValue& value) {
    const auto low = static_cast<uint32_t>(value.number);
    switch (field_->type()) {
      case FieldDescriptor::TYPE_DOUBLE: return item_->AppendDouble(std::bit_cast<double>(value.number));
      case FieldDescriptor::TYPE_FLOAT: return item_->AppendDouble(std::bit_cast<float>(low));
      case FieldDescriptor::TYPE_BOOL: return item_->AppendBoolean(value.number != 0);
      case FieldDescriptor::TYPE_INT32:
      case FieldDescriptor::TYPE_SFIXED32: return AppendInteger(static_cast<int32_t>(low));
      case FieldDescriptor::TYPE_UINT32:
      case FieldDescriptor::TYPE_FIXED32: return AppendInteger(low);
      case FieldDescriptor::TYPE_INT64:
      case FieldDescriptor::TYPE_SFIXED64: return AppendInteger(static_cast<int64_t>(value.number));
      case FieldDescriptor::TYPE_UINT64:
      case FieldDescriptor::TYPE_FIXED64:
        if (value.number <= INT64_MAX) return AppendInteger(static_cast<int64_t>(value.number));
        return item_->AppendExact({value.number, 0});
      case FieldDescriptor::TYPE_SINT32: return AppendInteger(FromZigzag(low));
      case FieldDescriptor::TYPE_SINT64: return AppendInteger(FromZigzag(value.number));
      case FieldDescriptor::TYPE_STRING: return item_->AppendString(value.bytes);
      case FieldDescriptor::TYPE_BYTES: return item_->AppendBinary(value.bytes);
      case FieldDescriptor::TYPE_ENUM: {
        const auto* symbol = field_->enum_type()->FindValueByNumber(static_cast<int32_t>(low));
        if (symbol != nullptr) return item_->AppendString(symbol->name());
        return item_->AppendString(std::to_string(static_cast<int32_t>(low)));
      }
      default: return AppendInner(value.bytes);
    }
  }

  void AppendInner(std::string_view message) {
    const auto part = [&](int number) { return static_cast<int64_t>(LastWireValue(message, number).number); };
    switch (role_) {
      case MessageRole::kPlainStruct: return AppendMessage(message, *item_);
      case MessageRole::kOpaqueBytes: return item_->AppendBinary(message);
      case MessageRole::kWrapper: Gather(message); return members_[0].AppendGathered(/*may_be_null=*/false);
      case MessageRole::kInstant:
        return item_->AppendNanos(Int128{part(1)} * kSecond + part(2), "a time so fine or so far off");
      case MessageRole::kTimeOfDay:
        return item_->AppendNanos(((Int128{part(1)} * 60 + part(2)) * 60 + part(3)) * kSecond + part(4),
                                  "this time of day");
      case MessageRole::kDay: return item_->AppendString(fmt::format("{:04}-{:02}-{:02}", part(1), part(2), part(3)));
      case MessageRole::kNumber: break;
    }
    const std::string_view digits = LastWireValue(message, 1).bytes;
    const auto number = digits.empty() ? Decimal() : DecimalOfBytes(digits, part(3));
    if (!number) throw Error("a Protobuf decimal has over 38 digits");
    item_->AppendExact(*number);
  }

  const FieldDescriptor* field_ = nullptr;  // Null for the row.
  ValueDecoder* target_;
  ValueDecoder* item_ = nullptr;  // The target, or its element if it is a list.
  unsigned wire_kind_ = WireValue::kBytes;
  int64_t unit_ = 0;
  MessageRole role_ = MessageRole::kPlainStruct;
  std::vector<ProtobufPlan> members_;
  absl::flat_hash_map<int, size_t> member_numbered_;
  std::vector<WireValue> values_;  // The field's values in the message that is being read.
};

class ProtobufType final : public MessageType {
 public:
  ProtobufType(const Descriptor& message, bool is_top) : message_(message) {
    for (int i = 0; i < message.field_count(); ++i) {
      const FieldDescriptor& field = *message.field(i);
      members.push_back({std::string(field.name())});
      if (is_top && field.message_type() != nullptr && !field.is_repeated())
        members.back().type = std::make_unique<ProtobufType>(*field.message_type(), false);
    }
  }

  Columns Describe() const override { return Columns::Described(TypeOfMessage(message_, {})); }

  Reader Bind(ValueDecoder& row) const override {
    return [plan = ProtobufPlan(message_, row), &row](std::string_view& input) mutable {
      plan.AppendMessage(std::exchange(input, {}), row);
    };
  }

  int64_t LongIn(std::string_view part) const override { return static_cast<int64_t>(TakeVarint(part).value_or(0)); }

  void Split(std::string_view& message, std::span<std::string_view> parts, const TakeStruct&) const override {
    std::ranges::fill(parts, std::string_view());
    ForEachWireField(std::exchange(message, {}), [&](int number, const WireValue& value) {
      const FieldDescriptor* field = message_.FindFieldByNumber(number);
      if (field == nullptr) return;
      std::string_view& part = parts[field->index()];
      if (field->type() == FieldDescriptor::TYPE_BOOL) part = value.number != 0 ? "true" : "false";
      if (field->type() == FieldDescriptor::TYPE_INT64) part = value.bytes;
      if (value.kind != WireValue::kBytes) return;
      const bool is_wrapped =
          field->message_type() && field->message_type()->full_name() == "google.protobuf.StringValue";
      part = is_wrapped ? LastWireValue(value.bytes, 1).bytes : value.bytes;
    });
  }

 private:
  const Descriptor& message_;
};

}  // namespace

std::unique_ptr<MessageType> ProtobufTypeOf(const Descriptor& message) {
  return std::make_unique<ProtobufType>(message, /*is_top=*/true);
}

}  // namespace meltrun::ingest
