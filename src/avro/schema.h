#pragma once

#include <string>
#include <vector>

#include "base/arrow.h"
#include "base/json.h"

namespace meltrun::avro {

// An Avro schema with its names and unions resolved, so that coding a value looks nothing up.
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
    kUnion,  // Of several types. In Arrow it is a struct with a member for each but null.
    kArray,
    kMap,  // Also an array of key-value records, which Avro lays out the same way.
  };

  Kind kind = Kind::kNull;
  FieldPtr field;        // The value in Arrow.
  int id = -1;           // Its field id, if it has one.
  int branches = 0;      // Of the union that wraps the value; 0 if none does.
  int null_branch = -1;  // Which of them is null.
  int size = 0;          // Of a fixed value; 0 for a decimal held in bytes.
  std::string meaning;   // Kafka Connect's name for its logical type, or else Avro's.
  int precision = 0;     // Of a decimal, as the schema gives it, even if over 38.
  Json default_value;    // Of a member of a record, as the schema writes it. Null if it has none.
  std::vector<std::string> symbols;
  std::vector<Node> children;
};

// Compiles the schema of a record, which may use the types that `referenced` define. Recursive types are refused.
Node Compile(const Json& schema, const std::vector<Json>& referenced = {});
// The same from text. Recent ones are remembered, since a table's many small files share a few.
std::shared_ptr<const Node> CompileShared(const std::string& schema);
SchemaPtr ArrowSchema(const Node& record);

// The Avro schema for Arrow rows, with field ids and logical types as Iceberg lays them out.
Json SchemaFor(const arrow::Schema& schema, const std::string& record_name);

}  // namespace meltrun::avro
