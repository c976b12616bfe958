#pragma once

#include <functional>
#include <string_view>

#include "ingest/decode/decoder.h"
#include "ingest/decode/value_decoder.h"

namespace meltrun::ingest {

// Of a flattened event, from the text of its __op and __deleted. Either may be empty.
inline std::string_view FlattenedOperation(std::string_view operation, std::string_view deleted) {
  if (deleted == "true") return "d";
  return operation.empty() ? "u" : operation;
}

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

  // A change is some of the calls below, and then EndChange. A record may hold several.
  void StartRecord(const Record& record) { offset_ = record.offset; }
  // After a struct was appended to rows(), or to keys(). A key that lacks a column is passed over.
  void NoteRow();
  void NoteOldKey();
  // One of Debezium's letters. Plain rows need none.
  void Apply(std::string_view operation);
  // The record has no value. Its key may follow.
  void NoteTombstone() { is_tombstone_ = true; }
  // For a message key that is one bare value, which `append` gives to the decoder of the key column.
  void AppendBareKey(const std::function<void(ValueDecoder&)>& append);
  // The message has a key, so it is an error if no row to delete has been found by the end.
  void InsistOnKey() { deletes_ = true; }
  void EndChange();

  bool has_row() const { return step_.row != table::ChangeBatch::kNone; }
  bool is_tombstone() const { return is_tombstone_; }
  bool wants_message_key() const { return (is_tombstone_ || deletes_) && upserts(); }

  Decoded Finish(size_t records);

 private:
  int OperationColumn() const;
  void AppendOperation(std::string_view operation);
  void Truncate();
  void SkipTombstone();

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

  // Of the change being read.
  int64_t offset_ = 0;
  table::ChangeBatch::Step step_;
  bool deletes_ = false;
  bool is_tombstone_ = false;
};

}  // namespace meltrun::ingest
