#pragma once

#include <functional>
#include <string_view>

#include "decode/change_origins.h"
#include "decode/decoder.h"
#include "decode/source_table.h"
#include "decode/value_decoder.h"

namespace meltrun::ingest {

// Builds a table::ChangeBatch from the rows, old keys and operations that the readers of each format find in records.
// With a key the changes are upserted. Without one, each event is appended as a row.
//
// For each record, call StartRecord, describe a change, and call EndChange. A record may hold several changes. After
// any exception the builder must be discarded.
class ChangeBuilder {
 public:
  // If `new_fields` is given, fields that the layout lacks are collected there and do not cause a LayoutMismatch.
  ChangeBuilder(const Layout& layout, const Block& block, size_t expected_rows, NewFields* new_fields = nullptr);

  const Layout& layout() const { return layout_; }
  bool upserts() const { return !layout_.key.empty(); }
  // The decoders to which a reader appends a whole row, and the key columns of an old row.
  ValueDecoder& rows() { return rows_; }
  ValueDecoder& keys() { return keys_; }

  // A delete's old row goes to keys() if changes are upserted, and whole to rows() if they are appended.
  bool TakesOnlyKey(std::string_view operation) const { return upserts() && operation == "d"; }
  bool AppendsOldRow(std::string_view operation) const { return !upserts() && operation == "d"; }

  // The operation of a flattened event, given the text of its __op and __deleted. Either may be empty.
  std::string_view FlattenedOperation(std::string_view operation, std::string_view deleted) const {
    if (deleted == "true") return "d";
    if (!operation.empty()) return operation;
    return upserts() ? "r" : "u";
  }

  void StartRecord(const Record& record) {
    record_ = &record;
    origins_.StartRecord(record);
  }
  ChangeOrigins& origins() { return origins_; }
  // Throws a LayoutMismatch unless the layout has accepted the row schema with this hash for the current record.
  // Returns false if the schema is an outdated one, which must be checked again for every record.
  bool RequireRowSchema(uint64_t hash);
  // Adds one part of the source table's name (see NamesSource). EndChange throws a LayoutMismatch unless the layout has
  // accepted the whole name.
  void AddSourceNamePart(std::string_view member, std::string_view text);
  // Whether kShardColumn is part of the table's key.
  bool has_shard_key() const { return has_shard_key_; }
  // Sets the value of kShardColumn for the rows and old keys that follow. Does nothing unless has_shard_key().
  void SetShard(const std::optional<std::string>& shard);

  // Makes the struct that was last appended to rows() the change's new row.
  void AcceptRow();
  // Makes the struct that was last appended to keys() the key that the change removes. It is ignored if one of its
  // columns is null, or holds a filler value that Debezium made up.
  void AcceptOldKey();
  // Calls AcceptOldKey if `target` is keys(), and AcceptRow if it is rows().
  void Accept(const ValueDecoder& target) {
    if (&target == &keys_) return AcceptOldKey();
    AcceptRow();
  }
  // Applies one of Debezium's operations (c, r, u, d, t or m) to the change. Plain rows need no call.
  void ApplyOperation(std::string_view operation);
  // Handles DDL that drops or truncates the source table `name`: truncates this table if its rows come from there.
  void EmptySourceTable(const SourceName& name);
  // Marks the record as having no value. The reader may then supply the message key as the key to delete.
  void MarkTombstone() { is_tombstone_ = true; }
  // Takes a tombstone's message key that is a single value and not a struct. `append` writes it to the key column.
  void AppendBareKey(const std::function<void(ValueDecoder&)>& append);
  // Makes EndChange throw unless an old key has been accepted. Readers call it when the message has a key.
  void RequireOldKey() { deletes_ = true; }
  void EndChange();

  bool has_row() const { return step_.row != table::ChangeBatch::kNone; }
  bool is_tombstone() const { return is_tombstone_; }
  // Whether the change is a MongoDB update without its document. The reader then appends the message key to rows() too.
  bool lacks_document() const { return lacks_document_; }
  // Whether the change is a delete, for which the reader should now read the message key.
  bool wants_message_key() const { return (is_tombstone_ || deletes_) && upserts(); }

  // Returns all changes. `records` is the number of records that they came from.
  Decoded Finish(size_t records);

 private:
  int OperationColumn() const;
  void AppendOperation(std::string_view operation);
  void Truncate();
  void SkipTombstone();
  bool IsOldKeyFilledIn() const;
  bool MayOldVersionBeFilledIn() const;
  bool IsTombstoneOfDelete() const;
  void NoteOldVersion();
  void RequireStoredRow(const Error& reason);
  [[noreturn]] void RefuseDeleteWithoutKey() const;

  const Layout& layout_;
  const Block& block_;
  Decoded decoded_;
  iceberg::Type key_type_;
  std::unique_ptr<arrow::ArrayBuilder> row_builder_;
  std::unique_ptr<arrow::ArrayBuilder> key_builder_;
  ValueDecoder rows_;
  ValueDecoder keys_;
  arrow::StringBuilder operations_;
  ChangeOrigins origins_{layout_, block_};
  std::vector<int32_t> old_versions_;     // For each old key, the one that has its version, or kNone.
  std::vector<bool> are_least_versions_;  // See table::kLeastVersionColumn. It may be shorter than the old keys.
  int64_t key_nulls_ = 0;
  bool has_shard_key_ = std::ranges::contains(layout_.key, kShardColumn);
  bool checks_empty_key_ = false;   // Whether an old key of only empty strings counts as a filler.
  uint64_t known_source_hash_ = 0;  // The source name that was checked last.

  // The state of the change that is being read.
  const Record* record_ = nullptr;
  uint64_t source_hash_ = 0;
  int32_t old_row_ = table::ChangeBatch::kNone;  // The first of its old keys, as the message key may follow.
  bool has_doubtful_version_ = false;
  bool has_filled_key_ = false;
  bool lacks_document_ = false;
  table::ChangeBatch::Step step_;
  bool deletes_ = false;
  bool is_tombstone_ = false;
};

// The bytes of the last value in `builder`, as Arrow holds them. Empty for a boolean, a float or a nested value.
std::string_view LastBytesOf(const arrow::ArrayBuilder& builder);

}  // namespace meltrun::ingest
