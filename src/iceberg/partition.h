#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "iceberg/transform.h"

namespace meltrun::iceberg {

struct PartitionField {
  int source_id = kNoFieldId;
  int id = kNoFieldId;
  std::string name;
  Transform transform;
  Json others = Json::object();

  bool operator==(const PartitionField&) const = default;
};

struct PartitionSpec {
  int id = 0;
  std::vector<PartitionField> fields;

  // Void fields are what format version 1 leaves of dropped ones.
  bool is_unpartitioned() const;
};

inline constexpr int kFirstPartitionFieldId = 1000;

// One partition of one spec. It can be a key of ordered containers.
struct Partition {
  int spec_id = 0;
  std::vector<Literal> values;

  // Unlike SQL, this tells -0.0 from 0.0, as Iceberg does.
  std::weak_ordering operator<=>(const Partition& other) const;
  bool operator==(const Partition& other) const { return std::is_eq(*this <=> other); }
};

// A column or a transform of one, like "day(ts)". Throws a usage error that says one cannot `verb` by it.
PartitionField ParseTerm(std::string_view text, const Type& row, std::string_view verb);
std::string TermText(const Transform& transform, const std::string& column);

// "day(ts), bucket(16, id), region", as users type it. Throws a usage error.
PartitionSpec ParsePartitionSpec(std::string_view text, const Type& row);
std::string ToString(const PartitionSpec& spec, const Type& row);

Json ToJson(const std::vector<PartitionField>& fields);
std::vector<PartitionField> PartitionFieldsFromJson(const Json& fields);

}  // namespace meltrun::iceberg
