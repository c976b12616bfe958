#pragma once

#include <optional>
#include <string>

#include "ingest/decode/schemas.h"

// What a record says about where it comes from, read without decoding its row.
namespace meltrun::ingest {

struct SourceTable {
  std::string schema;  // Or the database, where that has no schemas.
  std::string table;
  bool is_tombstone = false;
  bool is_flattened = false;
  bool is_malformed = false;
  bool is_status = false;  // One of Debezium's messages that concern no table's rows, like a heartbeat.
};

// The table that a change event says it is from. Its parts are empty where it does not say.
SourceTable SourceTableOf(const Block& block, const Record& record, bool with_keys, Unframer& unframer);

// All that a record says about itself. It takes longer to find than a SourceTable.
struct EventFacts {
  // Debezium's messages other than change events.
  enum class Status { kNone, kHeartbeat, kTransaction, kDdl };

  Status status = Status::kNone;
  SourceName name;
  std::string connector;  // Debezium's, like "postgresql".
  int64_t time_ms = -1;   // Of the change in the source, or else of the Kafka message. Negative if unknown.
  // DDL that drops or truncates `name`. That may be a list of tables with commas, or a database alone.
  bool empties_table = false;
  bool has_documents = false;  // An event whose rows are MongoDB's documents.
};

EventFacts FactsOf(const Block& block, const Record& record, bool with_keys, Unframer& unframer);

bool DropsDatabase(std::string_view ddl);

// Whether this member of Debezium's `source`, or of a flattened event, is a part of the source table's name.
bool NamesSource(std::string_view member, bool is_flattened);

// The topic and the headers of a dumped record.
struct DumpLabels {
  std::string topic;
  Properties headers;
};
DumpLabels LabelsOfDump(std::string_view line);

}  // namespace meltrun::ingest
