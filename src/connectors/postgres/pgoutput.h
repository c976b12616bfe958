#pragma once

#include <string>
#include <variant>
#include <vector>

#include "connectors/postgres/position.h"
#include "connectors/postgres/table_definition.h"

// The logical replication messages of the pgoutput plugin, in protocol version 1, with values as text.
namespace meltrun::ingest::postgres {

// The start of a transaction.
struct Begin {
  Lsn commit_lsn;
  int64_t commit_time_us;
  uint32_t xid;

  // PostgreSQL counts from the year 2000.
  int64_t unix_time_us() const { return commit_time_us + 946'684'800'000'000; }
};

// The commit of a transaction.
struct End {
  Lsn after_commit;  // The LSN just past the commit record.
};

// Describes a table's columns. It comes before the table's first change, and again whenever the table may have been
// altered.
struct Relation {
  struct Column {
    std::string name;
    bool identifies;  // Whether the column is part of the replica identity.
    Oid type;
  };
  Oid oid;
  std::vector<Column> columns;
};

// One column's value in a RowChange. kUnchanged stands for a TOASTed value that an update has left as it was.
struct Cell {
  enum Kind : char { kNull = 'n', kUnchanged = 'u', kValue = 't' };
  Kind kind;
  std::string_view text;
};

// An insert, an update or a delete. An insert has no `before`, and a delete has no `after`. An update has `before` only
// if the replica identity is FULL or its value changes.
struct RowChange {
  Oid table;
  bool is_insert;
  std::vector<Cell> before;
  std::vector<Cell> after;
  size_t bytes;  // The size of the encoded values.
};

struct Truncation {
  std::vector<Oid> tables;
};

// The server's heartbeat. Outside a transaction, it means that all transactions before `sent` have been sent.
struct Keepalive {
  Lsn sent;
  bool wants_reply;
};

// std::monostate stands for no message, or for one that meltrun ignores.
using Message = std::variant<std::monostate, Begin, End, Relation, RowChange, Truncation, Keepalive>;

// Parses one CopyData message of the replication protocol. The cells of the result point into `bytes`.
Message ParseMessage(std::string_view bytes);

}  // namespace meltrun::ingest::postgres
