// The part of ValueDecoder for structs, lists and maps. Dates and times are in value_decoder_times.cc, and other
// primitives in value_decoder_primitives.cc.
#include "decode/value_decoder.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "decode/mongo_documents.h"
#include "iceberg/evolution.h"
#include "iceberg/json_value.h"

namespace meltrun::ingest {
namespace {

using iceberg::Type;
using iceberg::TypeId;
using simdjson::ondemand::json_type;

// The type that a field's first value suggests. Nested fields get their types in later rounds, which also find the
// members that are left out here.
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
    if (members.fields.size() < NewFields::kMax && members.Child(name) == nullptr)
      members.fields.push_back({.name = name});
  });
  return members;
}

}  // namespace

ValueDecoder::ValueDecoder(const Layout& layout, const Type& row, arrow::ArrayBuilder& builder,
                           table::ChangeBatch* changes, NewFields* new_fields)
    : layout_(&layout), changes_(changes), new_fields_(new_fields), rows_(&builder), type_(&row), builder_(&builder) {
  AddChildren();
}

ValueDecoder::ValueDecoder(const ValueDecoder& parent, const iceberg::Field& field, arrow::ArrayBuilder& builder)
    : is_named_(field.name),
      layout_(parent.layout_),
      changes_(parent.changes_),
      new_fields_(parent.new_fields_),
      rows_(parent.rows_),
      field_(&field),
      type_(&field.type),
      builder_(&builder),
      names_(parent.names_),
      path_(ChildPath(parent.path_, field.name)),
      traits_(layout_->columns.TraitsAt(path_)),
      is_within_struct_(parent.is_within_struct_ || (parent.field_ != nullptr && parent.type_->id == TypeId::kStruct)) {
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
  if (type_->id == TypeId::kList) children_[0].is_item_ = layout_->has_placeholders();
}

void ValueDecoder::Append(Value& value) {
  const json_type kind = value.type();
  if (kind == json_type::null && value.is_null()) return AppendNull();
  if (kind == json_type::object && layout_->source.has_documents && type_->id != TypeId::kVariant &&
      AppendExtendedJson(value, *this))
    return;
  if (kind == json_type::array && layout_->has_placeholders() &&
      layout_->placeholder->IsJsonArray(&value.raw_json_token().front())) [[unlikely]] {
    LeaveUnchanged(/*is_placeholder=*/true);
    return AppendNull();
  }
  if (traits_.origin == ColumnTraits::Origin::kUntyped) [[unlikely]] {
    Type type = TypeOfFirst(value, kind);
    if (type.id != TypeId::kStruct || !type.fields.empty()) return ReportFirstType(std::move(type));
    return AppendNull();  // Parquet has no struct without members.
  }
  if (!type_->is_nested()) {
    AppendPrimitive(value, kind);
  } else if (type_->id == TypeId::kStruct && kind == json_type::object) {
    AppendStruct(value.get_object());
  } else if (type_->id == TypeId::kList && kind == json_type::array) {
    BeginItems();
    for (Value element : value.get_array()) children_[0].Append(element);
  } else if (type_->id == TypeId::kMap && (kind == json_type::object || kind == json_type::array)) {
    AppendMap(value);
  } else if (const std::string_view json = absl::StripAsciiWhitespace(value.raw_json().value());
             kind != json_type::string || !TakesPlaceholder(json.substr(1, json.size() - 2))) {
    Refuse(json);
  }
}

void ValueDecoder::AppendNull() {
  if (!field_->required || key_only()) return AppendNullAtEveryLevel();
  if (names_.size() == 1 && std::ranges::contains(layout_->key, field_->name)) {
    throw Error(fmt::format("the key column {} is missing or null, so this record matches no row", name()),
                {Remedy::EditInput(), Remedy::Advice("Check that --key names the right columns.")});
  }
  throw Error(fmt::format("column {} is required, but is missing or null", name()), {Remedy::EditInput()});
}

// Arrow would give a null struct's members empty values, and then a member with only nulls could not take another type.
void ValueDecoder::AppendNullAtEveryLevel() {
  if (type_->id != TypeId::kStruct) return Check(builder_->AppendNull());
  Check(As<arrow::StructBuilder>(*builder_).Append(/*is_valid=*/false));
  for (ValueDecoder& child : children_) {
    if (child.field_->required) {
      Check(child.builder_->AppendEmptyValue());
    } else {
      child.AppendNullAtEveryLevel();
    }
  }
}

void ValueDecoder::AppendAbsent() {
  if (fallback_text_) return AppendUntypedText(*fallback_text_, /*may_infer=*/true);
  if (key_only()) return AppendNull();
  if (layout_->is_partial && names_.size() == 1 && !field_->required) LeaveUnchanged(/*is_placeholder=*/false);
  const Json* fallback = meltrun::FindMember(field_->attributes, "write-default");
  // An event from before the column was added may come after later ones, from another partition.
  if (fallback == nullptr && names_.size() == 1) {
    const Json* initial = meltrun::FindMember(field_->attributes, iceberg::kInitialDefault);
    if (initial != nullptr && std::ranges::contains(layout_->source.columns, field_->name)) fallback = initial;
  }
  if (fallback == nullptr) return AppendNull();
  iceberg::AppendDefault(*type_, *fallback, *builder_);
}

bool ValueDecoder::RequestTypeIfUntyped(Type type) {
  if (traits_.origin != ColumnTraits::Origin::kUntyped) return false;
  ReportFirstType(std::move(type));
  return true;
}

void ValueDecoder::Expect(TypeId id) const {
  if (type_->id != id) Refuse(id == TypeId::kStruct ? "a struct" : id == TypeId::kList ? "a list" : "a map");
}

void ValueDecoder::BeginStruct() {
  Check(As<arrow::StructBuilder>(*builder_).Append());
  ++struct_count_;
  present_ = 0;
}

void ValueDecoder::EndStruct() {
  for (size_t i = 0; present_ < children_.size() && i < children_.size(); ++i) {
    if (children_[i].last_struct_ != struct_count_) children_[i].AppendAbsent();
  }
}

void ValueDecoder::AppendStruct(const Object& object) {
  BeginStruct();
  AppendMembers(object);
  EndStruct();
}

void ValueDecoder::AppendMembers(const Object& object, bool only_missing) {
  size_t expected = 0;  // Members nearly always come in the same order.
  next_skipped_ = 0;
  Members members(object);
  members.ForEach([&](std::string_view name, Value& value) {
    if (key_only() && present_ == children_.size()) return;
    const bool in_order = expected < children_.size() && children_[expected].is_named_(name);
    ValueDecoder* child = in_order ? &children_[expected] : FindOrSkip(name, members);
    if (child == nullptr || (only_missing && child->last_struct_ == struct_count_)) return;
    BeginMember(*child).Append(value);
    expected = child - children_.data() + 1;
  });
}

// Like FindMember, but remembers the skipped names. They also tend to come in the same order, which saves a lookup.
ValueDecoder* ValueDecoder::FindOrSkip(std::string_view name, Members& members) {
  constexpr size_t kSkippedMax = 1000;
  for (size_t i = next_skipped_; i < skipped_.size(); ++i) {
    if (!skipped_[i]->is_named(name)) continue;
    next_skipped_ = i + 1;
    return nullptr;
  }
  ValueDecoder* child = FindMember(members.Unescaped(name));
  if (child == nullptr && skipped_.size() < kSkippedMax) {
    skipped_.push_back(std::make_unique<Skipped>(std::string(name)));
    next_skipped_ = skipped_.size();
  }
  return child;
}

ValueDecoder* ValueDecoder::FindMember(std::string_view name) {
  if (const iceberg::Field* field = type_->Child(name)) return &children_[field - type_->fields.data()];
  const bool is_metadata = layout_->dialect.style == RecordStyle::kFlattened && name.starts_with("__");
  if (field_ == nullptr && (is_metadata || !layout_->selection.Reads(name))) return nullptr;
  const bool is_in_table = field_ == nullptr && ContainsName(layout_->table_columns, name);
  if (key_only() || (layout_->skips_unknown_members && !is_in_table)) return nullptr;
  std::vector<std::string> names = names_;
  names.emplace_back(name);
  ReportNewField(ChildPath(path_, name), {std::move(names)});
  return nullptr;
}

void ValueDecoder::BeginItems() {
  Check(type_->id == TypeId::kList ? As<arrow::ListBuilder>(*builder_).Append()
                                   : As<arrow::MapBuilder>(*builder_).Append());
  first_item_ = children_[0].builder_->length();
  children_[0].codes_matched_ = 0;
}

void ValueDecoder::MatchPlaceholderCode(int64_t item) {
  const std::vector<int64_t>& codes = layout_->placeholder->codes();
  if (codes_matched_ < codes.size() && codes[codes_matched_] == item) ++codes_matched_;
}

void ValueDecoder::EndItems() {
  const ValueDecoder& items = children_[0];
  const size_t count = layout_->placeholder->codes().size();
  if (items.codes_matched_ == count && std::cmp_equal(items.builder_->length() - first_item_, count))
    LeaveUnchanged(/*is_placeholder=*/true);
}

// Kafka Connect writes a map as an object if its keys are strings, and otherwise as an array of pairs.
void ValueDecoder::AppendMap(Value& value) {
  BeginItems();
  absl::flat_hash_set<std::string_view> keys;
  const auto once = [&](std::string_view key) {
    if (!keys.insert(key).second) Refuse(fmt::format("the key {} twice", key), {Remedy::EditInput()});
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

bool ValueDecoder::TakesPlaceholder(std::string_view text) {
  if (!layout_->placeholder->IsText(text) || !layout_->has_placeholders()) [[likely]]
    return false;
  LeaveUnchanged(/*is_placeholder=*/true);
  Check(builder_->AppendEmptyValue());
  return true;
}

void ValueDecoder::LeaveUnchanged(bool is_placeholder) {
  const std::string& column = names_[0];
  const bool is_consulted = layout_->selection.NeedsValueOf(column);
  if (!is_placeholder && is_consulted) {
    throw Error(fmt::format("the record leaves out column {}, by which the route chooses or orders its rows", column),
                "With --partial-updates, filter and sample by columns that every record has.");
  }
  if (layout_->key.empty() || is_within_struct_ || is_consulted || std::ranges::contains(layout_->key, column)) {
    throw Error(fmt::format("column {} holds Debezium's placeholder for a large value that did not change", name()),
                "Run ALTER TABLE ... REPLICA IDENTITY FULL in PostgreSQL so that events carry the value, and capture "
                "them again.",
                layout_->key.empty() ? ErrorKind::kFailed : ErrorKind::kUnsafe);
  }
  const auto row = static_cast<int32_t>(rows_->length() - 1);
  changes_->unchanged[column].push_back({row, is_placeholder});
  // Until a renamed column is merged with the column of its former name, the stored value may be in either.
  for (const SourceHistory::FormerColumn& former : layout_->source.former_columns) {
    if (former.renamed_to == column) changes_->unchanged[former.name].push_back({row, is_placeholder});
  }
}

void ValueDecoder::RefuseRepeat() const {
  throw Error(fmt::format("column {} appears twice in the record", name()),
              {Remedy::EditInput("Rename one of them."),
               Remedy::Advice("Names that differ only in letter case are one column.")});
}

std::string ValueDecoder::name() const { return fmt::to_string(fmt::join(names_, ".")); }

void ValueDecoder::ReportNewField(std::string path, LayoutMismatch::NewType field) const {
  if (new_fields_ == nullptr) throw LayoutMismatch(std::move(field));
  new_fields_->Add(std::move(path), std::move(field));
}

void ValueDecoder::ReportFirstType(Type type) {
  ReportNewField(path_, {names_, std::move(type)});
  AppendNull();
}

void ValueDecoder::RequestType(Type type) const {
  throw LayoutMismatch(LayoutMismatch::NewType{names_, std::move(type)});
}

void ValueDecoder::RequestEncoding(ColumnTraits::Encoding encoding, int scale) const {
  throw LayoutMismatch(LayoutMismatch::NewEncoding{path_, {traits_.origin, encoding, scale}});
}

Remedy ValueDecoder::SchemaRemedy(std::string purpose, const std::string& type) const {
  return Remedy::SetOption(std::move(purpose), "--schema", name() + " " + type);
}

void ValueDecoder::Refuse(std::string_view shown, std::vector<Remedy> remedies) const {
  const bool can_be_text = names_.size() == 1 && !std::ranges::contains(layout_->key, field_->name) &&
                           traits_.origin == ColumnTraits::Origin::kInferred && type_->id != TypeId::kDouble;
  if (remedies.empty()) {
    remedies = {Remedy::EditInput(),
                can_be_text
                    ? SchemaRemedy("keep every value as text", "string")
                    : Remedy::Advice("To give the column another type, ingest into a new table with --schema.")};
  }
  throw Error(fmt::format("column {} is of type {} and cannot hold {}", name(), ToString(*type_),
                          Excerpt(absl::StripAsciiWhitespace(shown))),
              std::move(remedies));
}

}  // namespace meltrun::ingest
