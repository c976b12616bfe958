#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <variant>
#include <vector>

#include "base/arrow.h"
#include "ingest/decode/columns.h"
#include "ingest/decode/selection.h"
#include "ingest/source/source.h"

namespace meltrun::ingest {

class Schemas;

enum class InputFormat { kAuto, kDebezium, kCanal, kMaxwell, kJson, kCsv, kAvro, kProtobuf, kParquet, kRaw };

enum class Shape {
  kUndecided,
  kEnvelope,   // Debezium's before, after and op.
  kFlattened,  // The row itself, with Debezium's __op and __deleted.
  kPlain,
  kCanal,
  kMaxwell,
};

// When change events are appended, this column holds each one's operation.
inline constexpr const char* kOperationColumn = "_op";

// How the records of one file or topic are written.
struct Dialect {
  bool wrapped = false;  // Each value is {"schema": ..., "payload": ...}.
  Shape shape = Shape::kUndecided;
  Shape earlier_shape = Shape::kUndecided;  // What an earlier run found this stream to be.

  Shape known_shape() const { return shape == Shape::kUndecided ? earlier_shape : shape; }
  bool has_changes() const { return known_shape() != Shape::kUndecided && known_shape() != Shape::kPlain; }
  bool operator==(const Dialect&) const = default;
};

// All that decoding needs to know. Threads share it, so it is replaced and never changed.
struct Layout {
  InputFormat format = InputFormat::kAuto;
  bool with_keys = false;            // Each line is {"key": ..., "value": ...}.
  std::shared_ptr<Schemas> schemas;  // Of Avro and Protobuf.
  CsvHeader csv;                     // For messages, which have no header row.
  Dialect dialect;

  bool skips_unknown_members = false;
  std::vector<std::string> table_columns;  // Known, even those that this stream has not written yet.
  bool is_partial = false;                 // Whether a column that a record lacks stays as it was.
  std::vector<std::string> key;            // With none, rows are appended.
  Columns columns;
  absl::flat_hash_set<uint64_t> known_schemas;  // Hashes of the schemas that `columns` already covers.
  Selection selection;

  SchemaPtr row_schema;  // `columns.row` in Arrow.
  SchemaPtr key_schema;

  // Flattened events may look like plain rows.
  bool has_placeholders() const { return dialect.has_changes() || (!key.empty() && format != InputFormat::kJson); }
  void RequireKnown(uint64_t schema_hash) const;
};

// Thrown by decoding for a record that needs another layout.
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

// The fields that records add, or give their first value. They are gathered, as each new layout takes as long as the
// row is wide.
class Discoveries {
 public:
  static constexpr size_t kMax = 1000;

  // Only the first for a path counts.
  void Add(std::string path, Misfit::NewType field) {
    if (fields_.size() == kMax) throw Misfit(std::move(field));
    if (paths_.insert(std::move(path)).second) fields_.push_back(std::move(field));
  }
  const std::vector<Misfit::NewType>& fields() const { return fields_; }

 private:
  std::vector<Misfit::NewType> fields_;
  absl::flat_hash_set<std::string> paths_;
};

inline void Layout::RequireKnown(uint64_t schema_hash) const {
  if (!known_schemas.contains(schema_hash)) throw Misfit(Misfit::NewSchema{schema_hash});
}

}  // namespace meltrun::ingest
