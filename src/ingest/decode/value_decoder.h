#pragma once

#include <simdjson.h>

#include <string>
#include <vector>

#include "ingest/decode/layout.h"
#include "ingest/decode/members.h"

namespace meltrun::ingest {

// Appends JSON values to the Arrow builder of one field, of any type.
//
// It throws an Error for a bad value and a Misfit for one that needs another layout. Either may leave part of a row
// in the builders, which must then be thrown away.
class ValueDecoder {
 public:
  using Value = simdjson::ondemand::value;
  using Object = simdjson::ondemand::object;

  // For whole rows, or with `key_only` for their key columns, of which any may then be missing.
  ValueDecoder(const Layout& layout, const iceberg::Type& row, arrow::ArrayBuilder& builder, bool key_only);

  // Returns how many of the struct's members it gave a value.
  size_t AppendStruct(const Object& object);
  // For a struct of one member, given bare.
  void AppendSoleMember(Value& value);
  void AppendEmptyStruct();

 private:
  ValueDecoder(const ValueDecoder& parent, const iceberg::Field& field, arrow::ArrayBuilder& builder);
  void AddChildren();

  bool Append(Value& value);
  void AppendNull();
  void AppendNullAtEveryLevel();
  void AppendAbsent();
  ValueDecoder* FindMember(std::string_view name);
  void AppendList(Value& value);
  void AppendMap(Value& value);
  void AppendPrimitive(Value& value, simdjson::ondemand::json_type kind);
  void AppendNumber(Value& value);
  void AppendText(std::string_view text);
  void AppendOddInteger(std::string_view token);
  void AppendCount(int64_t count);
  void AppendNanos(Int128 nanos, std::string_view shown);
  void AppendFloating(double number, std::string_view shown);
  void AppendExact(const Decimal& number);
  void AppendBytes(std::string_view bytes);
  Decimal DecimalIn(std::string_view text) const;

  void RefuseIfPlaceholder(std::string_view text) const;
  [[noreturn]] void AskFor(iceberg::Type type) const;
  [[noreturn]] void AskToNote(Note::Encoding encoding, int scale = 0) const;
  [[noreturn]] void Refuse(std::string_view shown, std::string hint = {}) const;
  std::string name() const;

  NameMatcher is_named_;
  const Layout* layout_;
  const iceberg::Field* field_ = nullptr;  // Null for the row.
  const iceberg::Type* type_;
  arrow::ArrayBuilder* builder_;
  std::vector<std::string> names_;
  std::string path_;
  Note note_;
  bool key_only_;
  bool is_map_key_ = false;
  std::vector<ValueDecoder> children_;
  uint64_t structs_seen_ = 0;
  uint64_t last_struct_ = 0;  // The parent's count when this member last had its turn.
};

}  // namespace meltrun::ingest
