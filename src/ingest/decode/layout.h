#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <variant>
#include <vector>

#include "base/arrow.h"
#include "ingest/decode/columns.h"

namespace meltrun::ingest {

enum class Shape {
  kUndecided,
  kEnvelope,   // Debezium's before, after and op.
  kFlattened,  // The row itself, with Debezium's __op and __deleted.
  kPlain,
};

// When change events are appended, this column holds each one's operation.
inline constexpr const char* kOperationColumn = "_op";

// All that decoding needs to know. Threads share it, so it is replaced and never changed.
struct Layout {
  bool with_keys = false;  // Each record is {"key": ..., "value": ...}.
  bool wrapped = false;    // Each value is {"schema": ..., "payload": ...}.
  Shape shape = Shape::kUndecided;
  Shape earlier_shape = Shape::kUndecided;  // What an earlier run found this stream to be.
  bool skips_unknown_members = false;
  std::vector<std::string> key;  // With none, rows are appended.
  Columns columns;
  absl::flat_hash_set<uint64_t> known_schemas;  // Hashes of the schemas that `columns` already covers.

  SchemaPtr row_schema;  // `columns.row` in Arrow.
  SchemaPtr key_schema;

  Shape known_shape() const { return shape == Shape::kUndecided ? earlier_shape : shape; }
  bool has_changes() const { return known_shape() == Shape::kEnvelope || known_shape() == Shape::kFlattened; }
};

// Thrown by decoding for a record that needs another layout. It asks for one step at a time.
struct Misfit : std::exception {
  // A field should be of this type, or be added. Leaves of the unknown type are untyped.
  struct NewType {
    std::vector<std::string> names;  // From the row down to the field.
    iceberg::Type type;
  };
  // A value has shown how its field is encoded.
  struct NewNote {
    std::string path;
    Note note;
  };
  struct NewSchema {
    uint64_t hash;
  };
  using Request = std::variant<NewType, NewNote, NewSchema>;

  explicit Misfit(Request asked) : request(std::move(asked)) {}

  Request request;
};

}  // namespace meltrun::ingest
