#pragma once

#include "decode/block.h"
#include "table/table.h"

// The table NAME_rejects, which has the bad records of the table NAME.
namespace meltrun::ingest {

// What rejects call a stream: a topic and a partition, or the stream of a file and 0.
struct StreamLabel {
  std::string name;
  int64_t partition = 0;

  static StreamLabel Of(const Block& block) { return {block.topic_or_stream(), block.partition}; }
  // The label of the stream in which a table has stored `position`.
  static StreamLabel Of(const std::string& stream, const Json& position);

  bool is_topic() const { return !name.contains(':'); }
  // The offsets of a pipe start again with each input.
  bool is_pipe() const { return name.starts_with("pipe:"); }
  auto operator<=>(const StreamLabel&) const = default;
};

// Tells one rejected record from all others of its table.
struct RejectId {
  StreamLabel stream;
  int64_t offset = 0;
  int64_t rejected_us = 0;

  auto operator<=>(const RejectId&) const = default;
};

// One row of a table of rejects. Its texts and bytes belong to the batch that has the row.
struct Reject {
  RejectId id;
  std::string_view reason;
  std::string_view place;  // Like "orders.jsonl line 12".
  std::string_view key;
  std::string_view value;
  std::vector<Header> headers;
  int64_t timestamp_ms = -1;

  // `rows` have the type RejectRow.
  static Reject At(const arrow::RecordBatch& rows, int64_t row);
  // Appends this to a builder from MakeBatchBuilder.
  void AppendTo(arrow::ArrayBuilder& rows) const;

  // False if the route leaves columns out, so that only the record's place was kept.
  bool has_bytes() const { return !IsAbsent(key) || !IsAbsent(value); }
};

const iceberg::Type& RejectRow();

catalog::TableName RejectsNameOf(const catalog::TableName& table);
// Whether the table exists, and is not just a table of the user's with such a name.
bool IsRejectTable(const table::Table& table);
// Calls `consume` for the rows that meet a SQL condition, or for all if that is empty. Older files come first.
void ScanRejects(const table::Table& rejects, const std::string& condition,
                 const std::function<void(const BatchPtr&)>& consume);
// The rows of a batch from ScanRejects that `is_chosen`.
BatchPtr ChosenRejects(const BatchPtr& rows, const std::function<bool(const Reject&)>& is_chosen);
// Removes the rejects that `is_chosen`, or all if that is null, and returns their number. The positions stay.
int64_t RemoveRejects(table::Table& rejects, const std::function<bool(const RejectId&)>& is_chosen);

}  // namespace meltrun::ingest
