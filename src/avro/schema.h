#pragma once

#include <string>
#include <vector>

#include "base/arrow.h"
#include "base/json.h"

namespace meltrun::avro {

// One type in a compiled Avro schema. Named types and unions are resolved, so encoding and decoding need no lookups.
struct Node {
  enum class Kind {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,  // Strings too.
    kFixed,
    kDecimal,
    kEnum,
    kRecord,
    kUnion,  // A union of several non-null types. In Arrow it is a struct with a member for each.
    kArray,
    kMap,  // Also an array of key-value records, which Avro lays out the same way.
  };

  Kind kind = Kind::kNull;
  FieldPtr field;                    // The value's name and type in Arrow.
  int id = -1;                       // The Iceberg field id, or -1.
  int branches = 0;                  // The size of the union around the value, like 2 for ["null", T]; 0 if none.
  int null_branch = -1;              // The index of null in that union, or -1.
  int size = 0;                      // The byte length of a fixed value; 0 for a decimal stored as bytes.
  std::string meaning;               // The logical type: Kafka Connect's name for it, or else Avro's.
  int precision = 0;                 // A decimal's declared precision, even if over 38.
  Json default_value;                // A record field's default, as written in the schema; null if it has none.
  std::vector<std::string> symbols;  // An enum's symbols.
  std::vector<Node> children;  // A record's fields, a union's branches, an array's item, or a map's key and value.
};

// Compiles the schema of a record, which may use the types that `referenced` define. Recursive types are refused.
Node Compile(const Json& schema, const std::vector<Json>& referenced = {});
// Compiles a schema from its JSON text. Recent results are cached, since a table's many small files share a few
// schemas.
std::shared_ptr<const Node> CompileShared(const std::string& schema);
// Returns the Arrow schema whose columns are the fields of `record`.
SchemaPtr ArrowSchema(const Node& record);

// The Avro schema for Arrow rows, with field ids and logical types as Iceberg lays them out.
Json SchemaFor(const arrow::Schema& schema, const std::string& record_name);

}  // namespace meltrun::avro
