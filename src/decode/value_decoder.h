#pragma once

#include <absl/functional/function_ref.h>
#include <simdjson.h>

#include <memory>
#include <string>
#include <vector>

#include "decode/layout.h"
#include "decode/members.h"
#include "decode/stencil.h"

namespace meltrun::ingest {

// The remedy for a file whose text is not UTF-8.
inline constexpr const char* kEncodingHint = "Name the file's encoding, like --encoding windows-1252.";

// Appends values to the Arrow builder of one field, of any type. The decoder of a row, a struct, a list or a map has a
// child decoder for each nested field. Every format goes through this class, so that one set of rules says which values
// a column accepts and how they are converted.
//
// It throws an Error for a bad value, and a LayoutMismatch for a value that needs another layout. Either may leave part
// of a row in the builders, which must then be discarded.
class ValueDecoder {
 public:
  using Value = simdjson::ondemand::value;
  using Object = simdjson::ondemand::object;

  // Makes the decoder of a row. The columns that a row leaves unchanged are recorded in `changes`. If that is null, the
  // decoder is for old keys: any column may be missing, and unknown members are skipped. If `new_fields` is given, a
  // field that has no type yet is added to it and its value is dropped, in place of throwing a LayoutMismatch.
  ValueDecoder(const Layout& layout, const iceberg::Type& row, arrow::ArrayBuilder& builder,
               table::ChangeBatch* changes, NewFields* new_fields = nullptr);

  const iceberg::Type& type() const { return *type_; }
  // Whether the field is a string, and not just one that has had only nulls.
  bool holds_text() const {
    return type_->id == iceberg::TypeId::kString && traits_.origin != ColumnTraits::Origin::kUntyped;
  }
  // Whether the field's type is inferred from its values, and either is not string or is still unknown.
  bool is_inferred() const {
    return !holds_text() &&
           (traits_.origin == ColumnTraits::Origin::kUntyped || traits_.origin == ColumnTraits::Origin::kInferred);
  }
  // A list's element, or a map's key and value.
  ValueDecoder& child(size_t index) { return children_[index]; }
  // The decoder of a struct's member, or null if the member is to be skipped. A new member is reported as a new field.
  ValueDecoder* FindMember(std::string_view name);
  // If the field has no type yet, requests `type` for it, appends a null and returns true.
  bool RequestTypeIfUntyped(iceberg::Type type);
  // Sets the value, as text, that the field gets in records which lack it. std::nullopt removes that value.
  void SetFallback(std::optional<std::string> text) { fallback_text_ = std::move(text); }
  // Throws unless the field is of the nested type `id`.
  void Expect(iceberg::TypeId id) const;
  // The remedy of declaring this field as `type` in --schema. `purpose` is as for Remedy::SetOption.
  Remedy SchemaRemedy(std::string purpose, const std::string& type) const;

  // To append a struct, call BeginStruct, then BeginMember(member).Append...() for each member that has a value, and
  // then EndStruct, which fills in the missing members. BeginMember returns `member`, and throws if it comes twice.
  void BeginStruct();
  ValueDecoder& BeginMember(ValueDecoder& member);
  void EndStruct();
  // To append a list or a map, append its elements, or its keys and values, to the children between these two calls.
  void BeginItems();
  void EndItems();

  // The Append functions convert their value to the field's type, and throw if that is not possible.
  void AppendNull();
  void AppendBoolean(bool value);
  void AppendInt64(int64_t number);
  void AppendDouble(double number);
  void AppendExact(const Decimal& number);
  // Appends `count` units since 1970 or since midnight. `unit` is in nanoseconds, or 0 if it is not known.
  void AppendTime(int64_t count, int64_t unit);
  // Appends an integer of a typed format. `unit` is in nanoseconds if its schema makes it a time, or else 0.
  void AppendCount(int64_t count, int64_t unit) {
    if (is_item_) MatchPlaceholderCode(count);
    if (unit == 0) return AppendInt64(count);
    AppendTime(count, unit);
  }
  // Appends nanoseconds since 1970 or since midnight. `shown` stands for the value in an error message.
  void AppendNanos(Int128 nanos, std::string_view shown);
  // Appends a value that its format says is a string. Throws unless it is UTF-8.
  void AppendString(std::string_view text);
  void AppendBinary(std::string_view bytes);
  // Appends text that may stand for a value of any type, like a CSV cell. Throws unless it is UTF-8. With `may_infer`,
  // a field that has no type yet may become a number or a boolean, and not only a string.
  void AppendUntypedText(std::string_view text, bool may_infer);

  // Appends to a variant column what `encode` returns. An Error that it throws becomes that of a bad value.
  void AppendVariant(absl::FunctionRef<std::string()> encode);

  // These append values from JSON.
  void Append(Value& value);
  void Append(const Scalar& scalar);
  void AppendStruct(const Object& object);
  // Appends an object's members, between BeginStruct and EndStruct. With `only_missing`, members that the struct
  // already has are skipped.
  void AppendMembers(const Object& object, bool only_missing = false);

 private:
  // The name of a JSON member that is not decoded.
  struct Skipped {
    std::string name;
    NameMatcher is_named{name};
  };

  ValueDecoder(const ValueDecoder& parent, const iceberg::Field& field, arrow::ArrayBuilder& builder);
  void AddChildren();
  bool key_only() const { return changes_ == nullptr; }

  void AppendNullAtEveryLevel();
  void AppendAbsent();
  ValueDecoder* FindOrSkip(std::string_view name, Members& members);
  void AppendMap(Value& value);
  void AppendPrimitive(Value& value, simdjson::ondemand::json_type kind);
  void AppendNumber(Value& value);
  void AppendParsed(std::string_view scalar);
  void AppendText(std::string_view text, bool is_untyped_text = false);
  void AppendEncoded(std::string_view text, bool is_untyped_text);
  void AppendTemporalText(std::string_view text);
  void AppendTimeOfDay(int64_t micros, std::string_view shown);
  void AppendInfinity(bool is_positive);
  void AppendIntegerText(std::string_view token);
  void AppendFloating(double number, std::string_view shown);
  void AppendBytes(std::string_view bytes);
  Decimal DecimalIn(std::string_view text) const;
  void RequireUnrounded(double number, std::string_view token) const;
  void RequireUtf8(std::string_view text) const;

  // If `text` is Debezium's Placeholder, marks the column as unchanged, appends a dummy value and returns true.
  bool TakesPlaceholder(std::string_view text);
  // Counts the elements of the current list that match Placeholder::codes.
  void MatchPlaceholderCode(int64_t item);
  // Records that the current row keeps the stored value of this column. Throws if that is not possible.
  void LeaveUnchanged(bool is_placeholder);
  // These two report a field to `new_fields_`, or throw a LayoutMismatch if that is null. The second appends a null.
  void ReportNewField(std::string path, LayoutMismatch::NewType field) const;
  void ReportFirstType(iceberg::Type type);
  // These two throw a LayoutMismatch that asks for another type or encoding of this field.
  [[noreturn]] void RequestType(iceberg::Type type) const;
  [[noreturn]] void RequestEncoding(ColumnTraits::Encoding encoding, int scale = 0) const;
  // Throws the error for a value, `shown`, that the field cannot hold. Without `remedies`, it suggests the usual ones.
  [[noreturn]] void Refuse(std::string_view shown, std::vector<Remedy> remedies = {}) const;
  [[noreturn]] void RefuseRepeat() const;
  std::string name() const;

  NameMatcher is_named_;
  const Layout* layout_;
  table::ChangeBatch* changes_;
  NewFields* new_fields_;
  const arrow::ArrayBuilder* rows_;        // The builder of the whole row.
  const iceberg::Field* field_ = nullptr;  // Null for the row.
  const iceberg::Type* type_;
  arrow::ArrayBuilder* builder_;
  std::vector<std::string> names_;  // From the row down to this field.
  std::string path_;
  ColumnTraits traits_;
  std::optional<std::string> fallback_text_;
  bool is_item_ = false;  // Whether this is the element of a list that may be the placeholder.
  size_t codes_matched_ = 0;
  bool is_map_key_ = false;
  bool is_within_struct_ = false;
  std::vector<ValueDecoder> children_;
  std::vector<std::unique_ptr<Skipped>> skipped_;  // In the order that they first appeared.
  size_t next_skipped_ = 0;
  size_t present_ = 0;      // How many members the current struct has been given.
  int64_t first_item_ = 0;  // The index in the child's builder at which the current list starts.
  uint64_t struct_count_ = 0;
  uint64_t last_struct_ = 0;  // The parent's struct_count_ when this member last had a value.
};

inline ValueDecoder& ValueDecoder::BeginMember(ValueDecoder& member) {
  if (std::exchange(member.last_struct_, struct_count_) == struct_count_) [[unlikely]]
    member.RefuseRepeat();
  ++present_;
  return member;
}

inline bool IsTemporal(const iceberg::Type& type) {
  return type.id == iceberg::TypeId::kDate || type.id == iceberg::TypeId::kTime || type.is_timestamp();
}

// Decodes bytes that are written as the characters U+0000 to U+00FF, as Canal and Avro's schemas do. Empty if `text`
// has a higher character.
std::optional<std::string> FromLatin1(std::string_view text);

// The number whose unscaled value is `bytes` in two's complement. Empty if it has over 38 significant digits.
std::optional<Decimal> DecimalOfBytes(std::string_view bytes, int64_t scale);

}  // namespace meltrun::ingest
