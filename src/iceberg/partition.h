#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "iceberg/transform.h"

namespace meltrun::iceberg {

// One field of a partition spec: a transform of the column `source_id`.
struct PartitionField {
  int source_id = kNoFieldId;
  int id = kNoFieldId;
  std::string name;
  Transform transform;
  Json others = Json::object();  // Members that meltrun does not interpret, to be written back.

  bool operator==(const PartitionField&) const = default;
};

// One version of a table's partitioning.
struct PartitionSpec {
  int id = 0;
  std::vector<PartitionField> fields;

  // True if there are no fields, or only void ones, which format version 1 leaves in place of dropped fields.
  bool is_unpartitioned() const;
};

inline constexpr int kFirstPartitionFieldId = 1000;

// One partition of one spec. It can be a key of ordered containers.
struct Partition {
  int spec_id = 0;
  std::vector<Literal> values;

  // Unlike SQL, but like Iceberg, this order distinguishes -0.0 from 0.0.
  std::weak_ordering operator<=>(const Partition& other) const;
  bool operator==(const Partition& other) const { return std::is_eq(*this <=> other); }
};

// Parses a column or a transform of one, like "day(ts)". `verb` is "partition" or "sort", for the usage error that
// invalid text throws.
PartitionField ParseTerm(std::string_view text, const Type& row, std::string_view verb);
// Returns the text that ParseTerm reads, like "bucket(16, id)".
std::string TermText(const Transform& transform, const std::string& column);

// Parses a spec as users type it, like "day(ts), bucket(16, id), region". Throws a usage error if it is invalid.
PartitionSpec ParsePartitionSpec(std::string_view text, const Type& row);
std::string ToString(const PartitionSpec& spec, const Type& row);

Json ToJson(const std::vector<PartitionField>& fields);
std::vector<PartitionField> PartitionFieldsFromJson(const Json& fields);

}  // namespace meltrun::iceberg
