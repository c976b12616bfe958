#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ingest/postgres/position.h"
#include "ingest/postgres/shape.h"

// The messages of version 1 of the pgoutput plugin, with values as text.
namespace meltrun::ingest::postgres {

struct Begin {
  Lsn commit_lsn;
  int64_t commit_time_us;
};

struct End {
  Lsn after_commit;
};

// Comes before a table's first change, and again whenever it may have been altered.
struct Relation {
  struct Column {
    std::string name;
    bool identifies;
  };
  Oid oid;
  std::vector<Column> columns;
};

struct Cell {
  enum Kind : char { kNull = 'n', kUnchanged = 'u', kValue = 't' };
  Kind kind;
  std::string_view text;
};

// An insert has no `before`, and a delete no `after`. An update has `before` only if the identity is full or changes.
struct RowChange {
  Oid table;
  bool is_insert;
  std::vector<Cell> before;
  std::vector<Cell> after;
  size_t bytes;
};

struct Truncation {
  std::vector<Oid> tables;
};

// Outside a transaction, it says that all those before `sent` have been.
struct Keepalive {
  Lsn sent;
  bool wants_reply;
};

using Message = std::variant<std::monostate, Begin, End, Relation, RowChange, Truncation, Keepalive>;

// Of the replication protocol. It points into `bytes`.
Message ParseMessage(std::string_view bytes);

}  // namespace meltrun::ingest::postgres
