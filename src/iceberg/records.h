#pragma once

#include <optional>
#include <vector>

#include "avro/container.h"
#include "base/error.h"
#include "iceberg/literal.h"

// Row-at-a-time access to Arrow structs, for the Avro records of manifests and manifest lists.
namespace meltrun::iceberg {

class RecordView {
 public:
  RecordView(const Type& type, const arrow::Array& structs, int64_t row)
      : type_(&type), structs_(&As<arrow::StructArray>(structs)), row_(row) {}

  Literal At(int field_id) const { return LiteralAt(TypeOf(field_id), Column(field_id), row_); }
  RecordView Struct(int field_id) const { return {TypeOf(field_id), Column(field_id), row_}; }

  template <class T>
  std::optional<T> Find(int field_id) const {
    Literal value = At(field_id);
    return IsNull(value) ? std::nullopt : std::optional(std::get<T>(std::move(value)));
  }

  template <class T>
  T Get(int field_id) const {
    if (auto value = Find<T>(field_id)) return *std::move(value);
    throw Error("a record lacks its " + type_->Child(field_id)->name);
  }

  // Calls `visit(items, index)` for each element of a list, or each key-value struct of a map.
  template <class Visit>
  void ForEachItem(int field_id, Visit visit) const {
    const auto& list = As<arrow::ListArray>(Column(field_id));
    if (list.IsNull(row_)) return;
    for (int64_t item = list.value_offset(row_); item < list.value_offset(row_ + 1); ++item)
      visit(*list.values(), item);
  }

  const Type& TypeOf(int field_id) const { return type_->Child(field_id)->type; }

 private:
  const arrow::Array& Column(int field_id) const {
    return *structs_->field(static_cast<int>(type_->Child(field_id) - type_->fields.data()));
  }

  const Type* type_;
  const arrow::StructArray* structs_;
  int64_t row_;
};

// Appends one struct. Every member must be given once, in any order; those that the type lacks are dropped.
class RecordBuilder {
 public:
  RecordBuilder(const Type& type, arrow::ArrayBuilder& structs) : type_(type), structs_(structs) {
    Check(As<arrow::StructBuilder>(structs).Append());
  }

  void Put(int field_id, const Literal& value) {
    if (const Field* field = type_.Child(field_id)) AppendLiteral(field->type, value, Column(field_id));
  }
  template <class T>
  void Put(int field_id, const std::optional<T>& value) {
    Put(field_id, value ? Literal(*value) : Literal());
  }
  RecordBuilder Struct(int field_id) { return {TypeOf(field_id), Column(field_id)}; }

  const Type& TypeOf(int field_id) const { return type_.Child(field_id)->type; }
  arrow::ArrayBuilder& Column(int field_id) {
    return *structs_.child(static_cast<int>(type_.Child(field_id) - type_.fields.data()));
  }

 private:
  const Type& type_;
  arrow::ArrayBuilder& structs_;
};

// The records of an Avro file as structs of `type`. Fields are matched by id; those the file lacks are null.
ArrayPtr ReadRecords(avro::Reader& file, const Type& type);
std::string WriteRecords(const Type& type, arrow::ArrayBuilder& structs, const std::string& name,
                         avro::Metadata metadata);

}  // namespace meltrun::iceberg
