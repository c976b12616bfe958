// Structs, lists and maps. Primitives are in value_decoder_primitives.cc.
#include "ingest/decode/value_decoder.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "iceberg/json_value.h"

namespace meltrun::ingest {
namespace {

using iceberg::Type;
using iceberg::TypeId;
using simdjson::ondemand::json_type;

constexpr std::string_view kUnavailable = "__debezium_unavailable_value";

// The type that a first value suggests. What it holds is typed by later steps.
Type TypeOfFirst(ValueDecoder::Value& value, json_type kind) {
  switch (kind) {
    case json_type::boolean: return {TypeId::kBoolean};
    case json_type::number:
      return {value.raw_json_token().find_first_of(".eE") == std::string_view::npos ? TypeId::kLong : TypeId::kDouble};
    case json_type::array: return Type::List({});
    case json_type::object: break;
    default: return {TypeId::kString};
  }
  Type members = Type::Struct({});
  Members object(value.get_object());
  object.ForEach([&](std::string_view escaped, Members::Value&) {
    const std::string name(object.Unescaped(escaped));
    if (members.Child(name) == nullptr) members.fields.push_back({.name = name});
  });
  return members;
}

}  // namespace

ValueDecoder::ValueDecoder(const Layout& layout, const Type& row, arrow::ArrayBuilder& builder, bool key_only)
    : layout_(&layout), type_(&row), builder_(&builder), key_only_(key_only) {
  AddChildren();
}

ValueDecoder::ValueDecoder(const ValueDecoder& parent, const iceberg::Field& field, arrow::ArrayBuilder& builder)
    : is_named_(field.name),
      layout_(parent.layout_),
      field_(&field),
      type_(&field.type),
      builder_(&builder),
      names_(parent.names_),
      path_(ChildPath(parent.path_, field.name)),
      note_(layout_->columns.NoteAt(path_)),
      key_only_(parent.key_only_) {
  names_.push_back(field.name);
  AddChildren();
}

void ValueDecoder::AddChildren() {
  const auto builder_of = [&](int child) {
    if (type_->id == TypeId::kList) return As<arrow::ListBuilder>(*builder_).value_builder();
    if (type_->id == TypeId::kStruct) return builder_->child(child);
    const auto& map = As<arrow::MapBuilder>(*builder_);
    return child == 0 ? map.key_builder() : map.item_builder();
  };
  children_.reserve(type_->fields.size());
  for (int i = 0; const iceberg::Field& child : type_->fields) children_.push_back({*this, child, *builder_of(i++)});
  if (type_->id == TypeId::kMap) children_[0].is_map_key_ = true;
}

// Returns false for a null.
bool ValueDecoder::Append(Value& value) {
  const json_type kind = value.type();
  if (kind == json_type::null && value.is_null()) {
    AppendNull();
    return false;
  }
  if (note_.origin == Note::Origin::kUntyped) [[unlikely]] {
    Type type = TypeOfFirst(value, kind);
    if (type.id != TypeId::kStruct || !type.fields.empty()) AskFor(std::move(type));
    AppendNull();  // Parquet has no struct without members.
    return false;
  }
  if (!type_->is_nested()) {
    AppendPrimitive(value, kind);
  } else if (type_->id == TypeId::kStruct && kind == json_type::object) {
    AppendStruct(value.get_object());
  } else if (type_->id == TypeId::kList && kind == json_type::array) {
    AppendList(value);
  } else if (type_->id == TypeId::kMap && (kind == json_type::object || kind == json_type::array)) {
    AppendMap(value);
  } else {
    Refuse(value.raw_json());
  }
  return true;
}

void ValueDecoder::AppendNull() {
  if (!field_->required || key_only_) return AppendNullAtEveryLevel();
  if (names_.size() == 1 && std::ranges::contains(layout_->key, field_->name)) {
    throw Error(fmt::format("the key column {} is missing or null, so this record matches no row", name()),
                "Mend or remove the line, or name the right columns with --key.");
  }
  throw Error(fmt::format("column {} is required, but is missing or null", name()), "Mend or remove the line.");
}

// Arrow would give a null struct's members empty values, and then a member with only nulls could not take another type.
void ValueDecoder::AppendNullAtEveryLevel() {
  if (type_->id != TypeId::kStruct) return Check(builder_->AppendNull());
  Check(As<arrow::StructBuilder>(*builder_).Append(/*is_valid=*/false));
  for (ValueDecoder& child : children_)
    child.field_->required ? Check(child.builder_->AppendEmptyValue()) : child.AppendNullAtEveryLevel();
}

void ValueDecoder::AppendAbsent() {
  const Json* fallback = key_only_ ? nullptr : meltrun::FindMember(field_->attributes, "write-default");
  fallback ? iceberg::AppendDefault(*type_, *fallback, *builder_) : AppendNull();
}

size_t ValueDecoder::AppendStruct(const Object& object) {
  Check(As<arrow::StructBuilder>(*builder_).Append());
  ++structs_seen_;
  size_t present = 0;
  size_t with_value = 0;
  size_t expected = 0;  // Members nearly always come in the same order.
  Members members(object);
  members.ForEach([&](std::string_view name, Value& value) {
    if (key_only_ && present == children_.size()) return;
    const bool in_order = expected < children_.size() && children_[expected].is_named_(name);
    ValueDecoder* child = in_order ? &children_[expected] : FindMember(members.Unescaped(name));
    if (child == nullptr) return;
    if (std::exchange(child->last_struct_, structs_seen_) == structs_seen_) {
      throw Error(fmt::format("column {} appears twice in the record", child->name()),
                  "Rename one of them. Names that differ only in letter case are one column.");
    }
    with_value += child->Append(value) ? 1 : 0;
    expected = child - children_.data() + 1;
    ++present;
  });
  for (size_t i = 0; present < children_.size() && i < children_.size(); ++i) {
    if (children_[i].last_struct_ != structs_seen_) children_[i].AppendAbsent();
  }
  return with_value;
}

// Null for a member that is to be skipped.
ValueDecoder* ValueDecoder::FindMember(std::string_view name) {
  if (const iceberg::Field* field = type_->Child(name)) return &children_[field - type_->fields.data()];
  const bool is_metadata = field_ == nullptr && layout_->shape == Shape::kFlattened && name.starts_with("__");
  if (key_only_ || is_metadata || layout_->skips_unknown_members) return nullptr;
  std::vector<std::string> names = names_;
  names.emplace_back(name);
  throw Misfit(Misfit::NewType{names});
}

void ValueDecoder::AppendSoleMember(Value& value) {
  Check(As<arrow::StructBuilder>(*builder_).Append());
  children_.at(0).Append(value);
}

void ValueDecoder::AppendEmptyStruct() {
  Check(As<arrow::StructBuilder>(*builder_).Append());
  for (ValueDecoder& child : children_) child.AppendAbsent();
}

void ValueDecoder::AppendList(Value& value) {
  Check(As<arrow::ListBuilder>(*builder_).Append());
  const bool has_changes = layout_->has_changes();
  std::string spelled;  // In an array of numbers, Debezium's placeholder is the codes of its letters.
  for (Value element : value.get_array()) {
    if (int code = 0; has_changes && spelled.size() <= kUnavailable.size()) {
      const std::string_view token = element.raw_json_token();
      std::from_chars(token.begin(), token.end(), code);
      spelled += static_cast<char>(std::clamp(code, 0, 127));
    }
    children_[0].Append(element);
  }
  RefuseIfPlaceholder(spelled);
}

// Kafka Connect writes a map as an object if its keys are strings, and otherwise as an array of pairs.
void ValueDecoder::AppendMap(Value& value) {
  Check(As<arrow::MapBuilder>(*builder_).Append());
  absl::flat_hash_set<std::string_view> keys;
  const auto once = [&](std::string_view key) {
    if (!keys.insert(key).second) Refuse(fmt::format("the key {} twice", key), "Mend or remove the line.");
    return key;
  };
  if (value.type() == json_type::object) {
    Members entries(value.get_object());
    return entries.ForEach([&](std::string_view key, Value& item) {
      children_[0].AppendText(once(entries.Unescaped(key)));
      children_[1].Append(item);
    });
  }
  for (Value pair : value.get_array()) {
    if (pair.type() != json_type::array || pair.count_elements() != 2)
      Refuse("an array that is not of key-value pairs");
    for (size_t i = 0; Value part : pair.get_array()) {
      if (i == 0 && part.is_scalar()) once(absl::StripAsciiWhitespace(part.raw_json_token()));
      children_[i++].Append(part);
    }
  }
}

void ValueDecoder::RefuseIfPlaceholder(std::string_view text) const {
  if (text.size() < kUnavailable.size() || !layout_->has_changes()) return;
  // As text, as the key of an hstore, as base64, and as the UUID that Debezium derives from it.
  if (text != kUnavailable && !text.starts_with("{\"__debezium_unavailable_value\":") &&
      text != "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==" && text != "b68a35a7-17ad-35b3-af2a-ae46edb4545a") [[likely]]
    return;
  throw Error(fmt::format("column {} holds Debezium's placeholder for a large value that did not change", name()),
              "Run ALTER TABLE ... REPLICA IDENTITY FULL in PostgreSQL so that events carry the value, and capture "
              "them again.");
}

std::string ValueDecoder::name() const { return fmt::to_string(fmt::join(names_, ".")); }

void ValueDecoder::AskFor(Type type) const { throw Misfit(Misfit::NewType{names_, std::move(type)}); }

void ValueDecoder::AskToNote(Note::Encoding encoding, int scale) const {
  throw Misfit(Misfit::NewNote{path_, {note_.origin, encoding, scale}});
}

void ValueDecoder::Refuse(std::string_view shown, std::string hint) const {
  const bool can_be_text = names_.size() == 1 && !std::ranges::contains(layout_->key, field_->name) &&
                           note_.origin == Note::Origin::kInferred && type_->id != TypeId::kDouble;
  if (hint.empty()) {
    hint =
        can_be_text
            ? fmt::format("Mend or remove the line, or keep every value as text with --schema \"{} string\".", name())
            : "Mend or remove the line, or ingest into a new table with another type in --schema.";
  }
  throw Error(fmt::format("column {} is of type {} and cannot hold {}", name(), ToString(*type_),
                          Excerpt(absl::StripAsciiWhitespace(shown))),
              hint);
}

}  // namespace meltrun::ingest
