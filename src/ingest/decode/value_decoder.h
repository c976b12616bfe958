#pragma once

#include <simdjson.h>

#include <memory>
#include <string>
#include <vector>

#include "ingest/decode/layout.h"
#include "ingest/decode/members.h"
#include "ingest/decode/stencil.h"

namespace meltrun::ingest {

// Appends values to the Arrow builder of one field, of any type. Every format goes through it, so that one set of rules
// says what a column takes.
//
// It throws an Error for a bad value and a Misfit for one that needs another layout. Either may leave part of a row
// in the builders, which must then be thrown away.
class ValueDecoder {
 public:
  using Value = simdjson::ondemand::value;
  using Object = simdjson::ondemand::object;

  // For whole rows, which note in `changes` what they leave unchanged. Without that it is for their key columns, of
  // which any may then be missing. With `discoveries`, a field without a type yet goes there, and its value is dropped.
  ValueDecoder(const Layout& layout, const iceberg::Type& row, arrow::ArrayBuilder& builder,
               table::ChangeBatch* changes, Discoveries* discoveries = nullptr);

  const iceberg::Type& type() const { return *type_; }
  bool holds_text() const { return type_->id == iceberg::TypeId::kString && note_.origin != Note::Origin::kUntyped; }
  // Whether only its values say that it holds numbers, or are yet to.
  bool is_inferred() const {
    return !holds_text() && (note_.origin == Note::Origin::kUntyped || note_.origin == Note::Origin::kInferred);
  }
  // A list's element, or a map's key and value.
  ValueDecoder& child(size_t index) { return children_[index]; }
  // Null for a member that is to be skipped.
  ValueDecoder* FindMember(std::string_view name);
  // If the column has no type yet, asks for this one, appends a null and returns true.
  bool AsksForType(iceberg::Type type);
  // Gives the column a value, as text, for the records that lack it. With none, they have null again.
  void Supply(std::optional<std::string> text) { supplied_ = std::move(text); }
  // Throws unless it is of that nested type.
  void Expect(iceberg::TypeId id) const;

  // Between these two, each member that has a value is given its turn. The others count as absent.
  void BeginStruct();
  ValueDecoder& TurnOf(ValueDecoder& member);
  void EndStruct();
  // Between these two come the children's values.
  void BeginItems();
  void EndItems();

  void AppendNull();
  void AppendBoolean(bool value);
  void AppendWhole(int64_t number);
  void AppendReal(double number);
  void AppendExact(const Decimal& number);
  // `unit` is in nanoseconds.
  void AppendTime(int64_t count, int64_t unit);
  // An integer whose schema may say that it is a time. Otherwise `unit` is 0.
  void AppendCount(int64_t count, int64_t unit) {
    if (is_item_) MatchCode(count);
    return unit == 0 ? AppendWhole(count) : AppendTime(count, unit);
  }
  // Since 1970, or since midnight.
  void AppendNanos(Int128 nanos, std::string_view shown);
  void AppendString(std::string_view unchecked_text);
  void AppendBinary(std::string_view bytes);
  // The text of a value of any type. With `may_infer`, a column that has no type yet may get another than string.
  void AppendLoose(std::string_view unchecked_text, bool may_infer);

  void Append(Value& value);
  void Append(const Scalar& scalar);
  void AppendStruct(const Object& object);
  // Within a struct. With `only_missing`, members that have had their turn are passed over.
  void AppendMembers(const Object& object, bool only_missing = false);

 private:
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
  void AppendText(std::string_view text, bool is_loose = false);
  void AppendEncoded(std::string_view text, bool is_loose);
  void AppendTemporalText(std::string_view text);
  void AppendTimeOfDay(int64_t micros, std::string_view shown);
  void AppendInfinity(bool is_positive);
  void AppendOddInteger(std::string_view token);
  void AppendFloating(double number, std::string_view shown);
  void AppendBytes(std::string_view bytes);
  Decimal DecimalIn(std::string_view text) const;
  void RequireUnrounded(double number, std::string_view token) const;
  void RequireUtf8(std::string_view text) const;

  // If it is Debezium's word for a large value that did not change, notes that and appends anything in its place.
  bool TakesPlaceholder(std::string_view text);
  // Counts the items of a list that spell the placeholder.
  void MatchCode(int64_t item);
  void LeaveUnchanged(bool is_placeholder);
  void Discover(std::string path, Misfit::NewType field) const;
  void DiscoverType(iceberg::Type type);
  [[noreturn]] void AskFor(iceberg::Type type) const;
  [[noreturn]] void AskToNote(Note::Encoding encoding, int scale = 0) const;
  [[noreturn]] void Refuse(std::string_view shown, std::string hint = {}) const;
  [[noreturn]] void RefuseRepeat() const;
  std::string name() const;

  NameMatcher is_named_;
  const Layout* layout_;
  table::ChangeBatch* changes_;
  Discoveries* discoveries_;
  const arrow::ArrayBuilder* rows_;
  const iceberg::Field* field_ = nullptr;  // Null for the row.
  const iceberg::Type* type_;
  arrow::ArrayBuilder* builder_;
  std::vector<std::string> names_;
  std::string path_;
  Note note_;
  std::optional<std::string> supplied_;
  bool is_item_ = false;
  size_t codes_matched_ = 0;
  bool is_map_key_ = false;
  bool is_within_struct_ = false;
  std::vector<ValueDecoder> children_;
  std::vector<std::unique_ptr<Skipped>> skipped_;  // In the order they came in.
  size_t next_skipped_ = 0;
  size_t present_ = 0;
  int64_t first_item_ = 0;
  uint64_t structs_seen_ = 0;
  uint64_t last_struct_ = 0;  // The parent's count when this member last had its turn.
};

inline ValueDecoder& ValueDecoder::TurnOf(ValueDecoder& member) {
  if (std::exchange(member.last_struct_, structs_seen_) == structs_seen_) [[unlikely]]
    member.RefuseRepeat();
  ++present_;
  return member;
}

inline bool IsTemporal(const iceberg::Type& type) {
  return type.id == iceberg::TypeId::kDate || type.id == iceberg::TypeId::kTime || type.is_timestamp();
}

// The bytes that `text` writes as the characters of their numbers, as Canal and Avro's schemas do.
std::optional<std::string> FromLatin1(std::string_view text);

// The number whose unscaled value is `bytes` in two's complement. Empty if it has over 38 significant digits.
std::optional<Decimal> DecimalOfBytes(std::string_view bytes, int64_t scale);

}  // namespace meltrun::ingest
