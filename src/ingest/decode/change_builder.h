#pragma once

#include <functional>
#include <string_view>

#include "ingest/decode/decoder.h"
#include "ingest/decode/source_table.h"
#include "ingest/decode/value_decoder.h"

namespace meltrun::ingest {

// Makes changes to rows out of what the reader of some format finds in each record.
class ChangeBuilder {
 public:
  ChangeBuilder(const Layout& layout, const Block& block, size_t expected_rows, Discoveries* discoveries = nullptr);

  const Layout& layout() const { return layout_; }
  bool upserts() const { return !layout_.key.empty(); }
  ValueDecoder& rows() { return rows_; }
  ValueDecoder& keys() { return keys_; }

  // A delete's old row goes to keys() if changes are upserted, and whole to rows() if they are appended.
  bool TakesOnlyKey(std::string_view operation) const { return upserts() && operation == "d"; }
  bool AppendsOldRow(std::string_view operation) const { return !upserts() && operation == "d"; }

  // Of a flattened event, from the text of its __op and __deleted. Either may be empty.
  std::string_view FlattenedOperation(std::string_view operation, std::string_view deleted) const {
    if (deleted == "true") return "d";
    if (!operation.empty()) return operation;
    return upserts() ? "r" : "u";
  }

  void StartRecord(const Record& record) { record_ = &record; }
  // Throws a Misfit unless the layout suits the record's row schema. Returns whether it suits all records that have it.
  bool RequireRowSchema(uint64_t hash);
  // Takes a member of the record for which NamesSource holds. EndChange then requires the name to be known.
  void NoteSourceName(std::string_view member, std::string_view text);
  bool has_shard_key() const { return has_shard_key_; }
  // Gives the record's row and old key the shard that its message key names, if the table is keyed by that.
  void SupplyShard(const std::optional<std::string>& shard);

  // A change is some of the calls below, and then EndChange. A record may hold several.
  // After a struct was appended to rows(), or to keys(). A key that lacks a column is passed over.
  void NoteRow();
  void NoteOldKey();
  // One of Debezium's letters. Plain rows need none.
  void Apply(std::string_view operation);
  // For DDL that drops or truncates a table of the source, which may be another than this table's.
  void EmptySourceTable(const SourceName& name);
  // The record has no value. Its key may follow.
  void NoteTombstone() { is_tombstone_ = true; }
  // For a message key that is one bare value, which `append` gives to the decoder of the key column.
  void AppendBareKey(const std::function<void(ValueDecoder&)>& append);
  // The message has a key, so it is an error if no row to delete has been found by the end.
  void InsistOnKey() { deletes_ = true; }
  void EndChange();

  bool has_row() const { return step_.row != table::ChangeBatch::kNone; }
  bool is_tombstone() const { return is_tombstone_; }
  // Whether it is an update from MongoDB without the document. Its message key is then appended to rows() too.
  bool lacks_document() const { return lacks_document_; }
  bool wants_message_key() const { return (is_tombstone_ || deletes_) && upserts(); }

  Decoded Finish(size_t records);

 private:
  int OperationColumn() const;
  void AppendOperation(std::string_view operation);
  void Truncate();
  void SkipTombstone();
  bool IsOldKeyFilledIn() const;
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
  int64_t key_nulls_ = 0;
  std::vector<uint64_t> position_hashes_;
  bool has_shard_key_ = std::ranges::contains(layout_.key, kShardColumn);
  bool checks_empty_key_ = false;
  uint64_t known_source_hash_ = 0;

  // Of the change being read.
  const Record* record_ = nullptr;
  uint64_t source_hash_ = 0;
  bool has_filled_key_ = false;
  bool lacks_document_ = false;
  table::ChangeBatch::Step step_;
  bool deletes_ = false;
  bool is_tombstone_ = false;
};

// The bytes of the value that was appended last, as Arrow holds them. Empty for a boolean or a nested value.
std::string_view LastBytesOf(const arrow::ArrayBuilder& builder);

}  // namespace meltrun::ingest
