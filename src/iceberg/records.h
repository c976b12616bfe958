#pragma once

#include <array>
#include <optional>

#include "avro/container.h"
#include "base/error.h"
#include "iceberg/literal.h"

// Reading and writing the Avro records of manifests and manifest lists, one record at a time and by field id.
namespace meltrun::iceberg {

// A read-only view of one decoded record. A map's entry is viewed as a record of two members, and an array's item as a
// record of one. A member that the file lacks reads as null.
class RecordView {
 public:
  RecordView(const avro::Node& node, std::span<const avro::Datum> members) : node_(node), members_(members) {}

  // Returns the member with `field_id`, or nullopt if it is null. Throws if it is not a T.
  template <class T>
  std::optional<T> Find(int field_id) const {
    const avro::Node* member = NodeOf(field_id);
    return member ? FindAt<T>(member - node_.children.data()) : std::nullopt;
  }

  // Like Find, but by the member's position.
  template <class T>
  std::optional<T> FindAt(size_t index) const {
    if (index >= members_.size() || IsNull(members_[index].scalar)) return std::nullopt;
    if (const T* value = std::get_if<T>(&members_[index].scalar)) return *value;
    throw Error("a record's " + node_.children[index].field->name() + " has the wrong type");
  }

  // Like Find, but throws if the member is null.
  template <class T>
  T Get(int field_id) const {
    if (auto value = Find<T>(field_id)) return *std::move(value);
    throw Error("a record lacks its field " + std::to_string(field_id));
  }

  // Returns a member converted to `type`, whichever type the file's writer gave it. Throws if it cannot be converted.
  Literal ValueAs(const Type& type, int field_id) const;
  // Returns a nested record. If that is null, so are all members of the view.
  RecordView Struct(int field_id) const;

  // Calls `visit` with a RecordView of each item of a list or a map. An item that is a record is not wrapped in
  // another.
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

  // Returns the still-encoded bytes of a map member, or "" if it is null. Returns nullopt unless the map has int keys
  // and values of the kind `values`, neither of them in a union.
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

// Appends one record to an Arrow struct builder. Every member of the type must be set once, in any order. Put ignores a
// field id that the type lacks.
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
  // Starts the nested record `field_id`.
  RecordBuilder Struct(int field_id) { return {TypeOf(field_id), Column(field_id)}; }

  const Type& TypeOf(int field_id) const { return type_.Child(field_id)->type; }
  // Returns the builder of a member, for appending a list or a map directly.
  arrow::ArrayBuilder& Column(int field_id) {
    return *structs_.child(static_cast<int>(type_.Child(field_id) - type_.fields.data()));
  }

 private:
  const Type& type_;
  arrow::ArrayBuilder& structs_;
};

// Calls `visit` with each remaining record of `file`.
void ForEachRecord(avro::ContainerReader& file, const std::function<void(const RecordView&)>& visit);
// Returns an empty struct builder for records of `type`, to be filled through RecordBuilder.
std::unique_ptr<arrow::ArrayBuilder> NewRecords(const Type& type);
// Encodes the records in `structs` as an Avro file. `name` is the name of the Avro record type.
std::string WriteRecords(const Type& type, arrow::ArrayBuilder& structs, const std::string& name,
                         avro::Metadata metadata);

}  // namespace meltrun::iceberg
