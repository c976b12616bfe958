#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <variant>
#include <vector>

#include "base/arrow.h"
#include "ingest/decode/columns.h"
#include "ingest/decode/placeholder.h"
#include "ingest/decode/selection.h"
#include "ingest/decode/source_history.h"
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

// Debezium adds this to the message key when it routes several tables to one topic. It becomes a key column.
inline constexpr std::string_view kShardColumn = "__dbz__physicalTableIdentifier";

// How the records of one file or topic are written.
struct Dialect {
  bool wrapped = false;  // Each value is {"schema": ..., "payload": ...}.
  Shape shape = Shape::kUndecided;
  Shape earlier_shape = Shape::kUndecided;  // What an earlier run found this stream to be.
  bool has_status_messages = false;         // Debezium's heartbeats, transaction boundaries and DDL, which are no rows.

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
  bool is_keyed = false;                   // Whether there is a key, or --key gives the table to come one.
  Columns columns;
  Selection selection;
  std::shared_ptr<const Placeholder> placeholder = Placeholder::Default();

  // Hashes of the row schemas, source table names and message key names that the Fitter has accepted.
  absl::flat_hash_set<uint64_t> known_schemas;
  // Hashes of row schemas that it has accepted only for events from before `source.columns`.
  absl::flat_hash_set<uint64_t> outdated_schemas;

  SourceHistory source;
  bool merges_sources = false;
  bool may_be_postgres = true;  // False once the events have shown another database.
  // A key column that the source does not identify its rows by, so an event's old row may not have its true value.
  struct UnprovenKey {
    int index;                  // In `key`.
    std::string default_bytes;  // The column's default, as Arrow holds it. Empty if it has none.
  };
  std::vector<UnprovenKey> unproven_key;

  // What the Fitter has decided since the run began, in order. The sink acts on each entry once.
  std::vector<SourceHistory::FormerColumn> readded_columns;  // Their old values must go.
  std::vector<std::string> notices;

  SchemaPtr row_schema;  // `columns.row` in Arrow.
  SchemaPtr key_schema;

  // Flattened events may look like plain rows.
  bool has_placeholders() const { return dialect.has_changes() || (!key.empty() && format != InputFormat::kJson); }
  // Whether each record's source table, and the names in its message key, have to be known.
  bool checks_source() const { return !key.empty() && dialect.has_changes() && !(merges_sources && source.is_merged); }
  bool checks_message_key() const { return !key.empty() && (dialect.has_changes() || !source.key.empty()); }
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
    bool is_of_row = false;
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

// Flattened events need not name their source table. Their topic then stands for it.
inline bool NamesSourceByTopic(const Layout& layout, const Block& block) {
  return block.has_messages() && layout.dialect.shape == Shape::kFlattened;
}

// Whether folders like region=eu give the rows a column. Change events mirror their source's columns.
inline bool HasFolderColumns(const Layout& layout) {
  return layout.dialect.shape == Shape::kPlain && layout.format != InputFormat::kRaw;
}

inline void Layout::RequireKnown(uint64_t schema_hash) const {
  if (!known_schemas.contains(schema_hash)) throw Misfit(Misfit::NewSchema{schema_hash});
}

}  // namespace meltrun::ingest
