#pragma once

#include <array>
#include <optional>
#include <vector>

#include "avro/container.h"
#include "base/error.h"
#include "iceberg/literal.h"

// The Avro records of manifests and manifest lists, one at a time and by field id.
namespace meltrun::iceberg {

// A record, a map's entry, or an array's item as a record of one member. A member that the file lacks is null.
class RecordView {
 public:
  RecordView(const avro::Node& node, std::span<const avro::Datum> members) : node_(node), members_(members) {}

  template <class T>
  std::optional<T> Find(int field_id) const {
    const avro::Node* member = NodeOf(field_id);
    return member ? FindAt<T>(member - node_.children.data()) : std::nullopt;
  }

  template <class T>
  std::optional<T> FindAt(size_t index) const {
    if (index >= members_.size() || IsNull(members_[index].scalar)) return std::nullopt;
    if (const T* value = std::get_if<T>(&members_[index].scalar)) return *value;
    throw Error("a record's " + node_.children[index].field->name() + " has the wrong type");
  }

  template <class T>
  T Get(int field_id) const {
    if (auto value = Find<T>(field_id)) return *std::move(value);
    throw Error("a record lacks its field " + std::to_string(field_id));
  }

  // The value as one of `type`, whatever type the writer gave it.
  Literal ValueAs(const Type& type, int field_id) const;
  RecordView Struct(int field_id) const;

  // Calls `visit` with each item of a list or a map. An item that is a record is visited as itself.
  template <class Visit>
  void ForEachItem(int field_id, Visit visit) const {
    const avro::Node* list = NodeOf(field_id);
    std::string_view input = list ? DatumOf(*list).items : std::string_view();
    if (input.empty()) return;
    std::array<avro::Datum, 2> item;  // Or a key and its value.
    avro::TakeItems(input, [&] {
      for (size_t i = 0; const avro::Node& child : list->children) avro::TakeDatum(input, child, item.at(i++));
      const avro::Node& first = list->children.at(0);
      visit(first.kind == avro::Node::Kind::kRecord ? RecordView(first, item[0].members)
                                                    : RecordView(*list, std::span(item).first(list->children.size())));
    });
  }

  // A map as it is encoded, and empty if it is null. Nothing unless it is from ints to `values`, without unions.
  std::optional<std::string_view> EncodedMap(int field_id, avro::Node::Kind values) const;

 private:
  const avro::Node* NodeOf(int field_id) const {
    const auto found = std::ranges::find(node_.children, field_id, &avro::Node::id);
    return found == node_.children.end() || members_.empty() ? nullptr : &*found;
  }
  const avro::Datum& DatumOf(const avro::Node& member) const { return members_[&member - node_.children.data()]; }

  const avro::Node& node_;
  std::span<const avro::Datum> members_;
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

void ForEachRecord(avro::Reader& file, const std::function<void(const RecordView&)>& visit);
std::unique_ptr<arrow::ArrayBuilder> NewRecords(const Type& type);
std::string WriteRecords(const Type& type, arrow::ArrayBuilder& structs, const std::string& name,
                         avro::Metadata metadata);

}  // namespace meltrun::iceberg
