#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <variant>
#include <vector>

#include "base/arrow.h"
#include "decode/block.h"
#include "decode/columns.h"
#include "decode/placeholder.h"
#include "decode/selection.h"
#include "decode/source_history.h"
#include "table/write/merge_rule.h"

namespace meltrun::ingest {

class Schemas;

// The values of --input-format.
enum class InputFormat { kAuto, kDebezium, kCanal, kMaxwell, kJson, kCsv, kAvro, kProtobuf, kParquet, kRaw };

// How records express changes to rows.
enum class RecordStyle {
  kUndecided,  // No record has shown it yet.
  kEnvelope,   // Debezium's before, after and op.
  kFlattened,  // The row itself, with Debezium's __op and __deleted.
  kPlain,      // A row without an operation.
  kCanal,
  kMaxwell,
};

// Whether the style is Canal's or Maxwell's, which mysql_events.h reads.
inline bool IsMysqlStyle(RecordStyle style) { return style == RecordStyle::kCanal || style == RecordStyle::kMaxwell; }

using table::kOperationColumn;

// Debezium adds this to the message key when it routes several tables to one topic. It becomes a key column.
inline constexpr std::string_view kShardColumn = "__dbz__physicalTableIdentifier";

// How the records of one file or topic are written.
struct Dialect {
  bool wrapped = false;  // Each value is {"schema": ..., "payload": ...}.
  RecordStyle style = RecordStyle::kUndecided;
  RecordStyle earlier_style = RecordStyle::kUndecided;  // The style that an earlier run found in this stream.
  // The stream has Debezium's heartbeat, transaction or DDL messages, which are not rows.
  bool has_status_messages = false;

  // The style that this run has found, or else the one that an earlier run found.
  RecordStyle known_style() const { return style == RecordStyle::kUndecided ? earlier_style : style; }
  // Whether the records are change events, and not plain rows.
  bool has_changes() const { return known_style() != RecordStyle::kUndecided && known_style() != RecordStyle::kPlain; }
  bool operator==(const Dialect&) const = default;
};

// Everything that decoding needs to turn a route's records into rows of one table: their format, the columns and the
// key. The decoding threads share it, so it is immutable. The LayoutResolver makes a new one when a record needs a
// change.
struct Layout {
  InputFormat format = InputFormat::kAuto;
  bool with_keys = false;            // Each line is {"key": ..., "value": ...}.
  std::shared_ptr<Schemas> schemas;  // The schemas of Avro and Protobuf messages.
  CsvHeader csv;                     // For Kafka messages in CSV, which have no header row.
  Dialect dialect;

  bool skips_unknown_members = false;       // Set by --schema-changes ignore.
  std::vector<std::string> table_columns;   // All of the table's columns, even those that this stream has not written.
  bool is_partial = false;                  // Whether a column that a record lacks keeps its stored value.
  std::vector<std::string> key;             // The columns to upsert by. If empty, rows are appended.
  bool is_keyed = false;                    // Whether the table or --key has a key, even before `key` is set.
  std::vector<std::string> key_inputs;      // The columns of `key` that the table's key is only computed from.
  std::vector<std::string> version_inputs;  // The columns that a row's version is, or is computed from.
  std::vector<std::string> metadata_columns;  // See TransformOptions::FeedMetadataColumns.
  bool has_source_table_key = false;          // Whether kSourceTableColumn is part of the table's key.
  bool keeps_old_rows = false;                // See table::MergeRule.
  Columns columns;
  ColumnSelection selection;
  std::shared_ptr<const Placeholder> placeholder = Placeholder::Default();

  // Hashes of the row schemas, source table names and message key names that the LayoutResolver has accepted.
  absl::flat_hash_set<uint64_t> known_schemas;
  // Hashes of row schemas that are accepted only in late events, which predate the schema of `source.columns`.
  absl::flat_hash_set<uint64_t> outdated_schemas;

  SourceHistory source;
  bool merges_sources = false;  // Whether events of several source tables may go to the table.
  bool may_be_postgres = true;  // False once the events have shown another database.
  // A column of the table's key that is not in the source's key. An event's old row may not have its true value.
  struct UnprovenKey {
    int index;                  // The column's index in `key`.
    std::string default_bytes;  // The column's default, as Arrow holds it. Empty if it has none.
  };
  std::vector<UnprovenKey> unproven_key;

  // These two lists only grow during a run, and the layout's user acts on each entry once. A column that the source
  // dropped and added again must lose its old values, and a notice must be shown to the user.
  std::vector<SourceHistory::FormerColumn> readded_columns;
  std::vector<std::string> notices;

  SchemaPtr row_schema;  // `columns.row` in Arrow.
  SchemaPtr key_schema;  // The key columns in Arrow, and then the version inputs.

  // Whether values may be Debezium's Placeholder. That includes plain rows with a key, which may be flattened events.
  bool has_placeholders() const { return dialect.has_changes() || (!key.empty() && format != InputFormat::kJson); }
  // Whether each record's source table, and the names in its message key, must be in known_schemas.
  bool checks_source() const { return !key.empty() && dialect.has_changes() && !(merges_sources && source.is_merged); }
  bool checks_message_key() const { return !key.empty() && (dialect.has_changes() || !source.key.empty()); }
  // Throws a LayoutMismatch unless the hash is in known_schemas.
  void RequireKnown(uint64_t schema_hash) const;
};

// Thrown by decoding for a record that needs another layout. It says what must change, and the LayoutResolver catches
// it.
struct LayoutMismatch : std::exception {
  // A field must be added, or get this type. A leaf of Iceberg's unknown type has had only nulls.
  struct NewType {
    std::vector<std::string> names;  // From the row down to the field.
    iceberg::Type type;
  };
  // A value has shown how its field is encoded.
  struct NewEncoding {
    std::string path;
    ColumnTraits traits;
  };
  // The record has a row schema, a source table's name or message key names that are not in Layout::known_schemas.
  struct NewSchema {
    uint64_t hash;
    bool is_of_row = false;  // Whether the hash is that of a row schema.
  };
  using Request = std::variant<NewType, NewEncoding, NewSchema>;

  explicit LayoutMismatch(Request asked) : request(std::move(asked)) {}

  Request request;
};

// Collects the fields that records add, or give a first value. Making a layout takes time in proportion to the row's
// width, so one layout is made for many fields.
class NewFields {
 public:
  static constexpr size_t kMax = 1000;

  // Keeps the first request for each path. Once kMax fields are collected, throws the request as a LayoutMismatch.
  void Add(std::string path, LayoutMismatch::NewType field) {
    if (fields_.size() == kMax) throw LayoutMismatch(std::move(field));
    if (paths_.insert(std::move(path)).second) fields_.push_back(std::move(field));
  }
  const std::vector<LayoutMismatch::NewType>& fields() const { return fields_; }

 private:
  std::vector<LayoutMismatch::NewType> fields_;
  absl::flat_hash_set<std::string> paths_;
};

// Whether the block's topic stands in for the source table's name, which flattened events may lack.
inline bool NamesSourceByTopic(const Layout& layout, const Block& block) {
  return block.has_messages() && layout.dialect.style == RecordStyle::kFlattened;
}

// Whether folders like region=eu give the rows a column. Change events get none, as they mirror their source's columns.
inline bool HasFolderColumns(const Layout& layout) {
  return layout.dialect.style == RecordStyle::kPlain && layout.format != InputFormat::kRaw;
}

inline void Layout::RequireKnown(uint64_t schema_hash) const {
  if (!known_schemas.contains(schema_hash)) throw LayoutMismatch(LayoutMismatch::NewSchema{schema_hash});
}

}  // namespace meltrun::ingest
