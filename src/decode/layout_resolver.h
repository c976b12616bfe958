#pragma once

#include <optional>

#include "decode/column_changes.h"
#include "decode/layout.h"

namespace meltrun::ingest {

struct RecordProbe;

// The values of --write-mode. Those that keep old rows are upserts here.
enum class WriteMode { kAuto, kAppend, kUpsert, kOverwrite };

// The user's options for decoding the records of one route.
struct DecodeOptions {
  InputFormat format = InputFormat::kAuto;
  bool with_keys = false;  // Each line of a file is a dumped Kafka record: {"key": ..., "value": ...}.
  WriteMode write_mode = WriteMode::kAuto;
  std::vector<std::string> key;  // From --key. It may have computed columns and metadata columns.
  Columns declared;              // From --schema.
  SchemaChanges schema_changes = SchemaChanges::kEvolve;
  TransformOptions transforms;
  char delimiter = ',';  // For Kafka messages in CSV. A file's delimiter is in its blocks.
  bool has_decimal_commas = false;
  std::shared_ptr<Schemas> schemas;
  bool merges_sources = false;  // Whether events of several source tables may go to one keyed table.
  std::shared_ptr<const Placeholder> placeholder = Placeholder::Default();
  // The columns that partitions or tiles use as times. In a new table, ISO 8601 text makes them dates or timestamps.
  std::vector<std::string> time_columns;
  std::function<void(const std::string&)> notify;  // Shows a notice to the user.
};

// The slow path of decoding. It is given, in order, each record at which DecodeWhatFits stopped, and works out the
// Layout that the record needs: it detects the record style, decides the key, merges schemas and infers types. So the
// outcome is the same as on one thread, however many threads decoded ahead.
class LayoutResolver {
 public:
  // What the destination table already has.
  struct Target {
    int format_version = 3;
    Columns columns;  // Empty if the table does not exist yet.
    std::vector<std::string> key;
    bool is_key_fixed = false;  // Whether `key` is the table's identifier fields, which --key must then match.
    // With partial updates, the columns that this stream has written so far.
    std::optional<std::vector<std::string>> owned;
    SourceHistory source;
  };

  LayoutResolver(DecodeOptions options, Target target);

  // The key that the table is to have. Empty if that is Layout::key.
  const std::vector<std::string>& table_key() const { return table_key_; }

  // The layout to begin with, before any record has been read. Throws if the options contradict the table.
  Layout Start() const;
  // Returns `layout`, changed so that the record decodes. Throws an Error if the record is bad.
  Layout Resolve(Layout layout, const Block& block, uint32_t record) const;
  // Adds the new fields of many records at once, which is faster than calling Resolve for each. `layout` must already
  // decode the first record. It stops, without throwing, at records that need anything but new fields.
  Layout ResolveAhead(Layout layout, const Block& block, std::span<const uint32_t> records) const;

 private:
  void AddFields(Layout& layout, const Block& block, std::span<const uint32_t> records, SchemaChanges policy) const;
  void AddOrWidenField(Layout& layout, const LayoutMismatch::NewType& field, SchemaChanges policy) const;
  bool ApplyProbe(Layout& layout, RecordProbe probe, const Block& block, bool creating) const;
  void AddProbedColumns(Layout& layout, const RecordProbe& probe, bool creating) const;
  bool MergeProbedSchema(Layout& layout, const RecordProbe& probe, const Block& block, bool creating) const;
  void AdaptToRecord(Layout& layout, const Block& block, uint32_t record, SchemaChanges policy, bool is_outdated) const;
  bool DeclareTimeColumns(Layout& layout, const Block& block, uint32_t record) const;
  void DecideKey(Layout& layout, const std::vector<std::string>& message_key) const;
  void Merge(Layout& layout, Columns incoming, SchemaChanges policy) const;

  DecodeOptions options_;
  Target target_;  // Here and in `options_`, a computed key is replaced by the columns that it is made from.
  std::vector<std::string> table_key_;
};

}  // namespace meltrun::ingest
