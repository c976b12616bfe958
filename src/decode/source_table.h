#pragma once

#include <string>

#include "decode/schemas.h"

// What a record says about where it comes from, read without decoding its row.
namespace meltrun::ingest {

// The source table that a change event names, with what routing needs to know about records that name none.
struct SourceTable {
  std::string schema;  // The database, if the source has no schemas.
  std::string table;
  bool is_tombstone = false;
  bool is_flattened = false;  // The table is named by a flattened event's "__table".
  bool is_malformed = false;
  bool is_status = false;  // The record is a Debezium message that concerns no table's rows, like a heartbeat.
};

// Finds the source table of a record. Its names are empty if the record does not give them. With `with_keys`, the
// record is a dumped Kafka record.
SourceTable SourceTableOf(const Block& block, const Record& record, bool with_keys, Unframer& unframer);

// The metadata of a change event or a status message. It takes longer to find than a SourceTable.
struct EventFacts {
  // Debezium's messages other than change events.
  enum class Status { kNone, kHeartbeat, kTransaction, kDdl };

  Status status = Status::kNone;
  SourceName name;
  std::string connector;  // The Debezium connector, like "postgresql".
  int64_t time_ms = -1;   // The time of the change, or else of the Kafka message. Negative if unknown.
  // Whether the record is DDL that drops or truncates `name`. The name's table may then be a comma-separated list, or
  // empty if a whole database is dropped.
  bool empties_table = false;
  int64_t change_time_ms = -1;  // The same, but with the time at which it was captured before that of the message.
  // Whether the event has an old row in JSON with no null, zero or empty value, so that Debezium has made up no part.
  bool has_whole_old_row = false;
  bool has_documents = false;  // Whether the event's rows are MongoDB documents.
};

// Finds the metadata of a record. For a tombstone or a malformed record, only the time is set.
EventFacts FactsOf(const Block& block, const Record& record, bool with_keys, Unframer& unframer);

// Whether `ddl` is a DROP DATABASE or DROP SCHEMA statement.
bool DropsDatabase(std::string_view ddl);

// Whether this member of Debezium's `source`, or of a flattened event, is a part of the source table's name.
bool NamesSource(std::string_view member, bool is_flattened);

// The topic and the headers of a dumped Kafka record, which is a line of JSON under --with-keys.
struct DumpLabels {
  std::string topic;
  Properties headers;
};
DumpLabels LabelsOfDump(std::string_view line);

}  // namespace meltrun::ingest
