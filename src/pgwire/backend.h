#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/properties.h"

// PostgreSQL's wire protocol, version 3, from the server's side. This layer keeps a client's session, and leaves its
// queries to a Backend.
namespace meltrun::pgwire {

// PostgreSQL's number for a type, a table or another object.
using Oid = uint32_t;
inline constexpr Oid kTextOid = 25;

// A column of a result.
struct Column {
  std::string name;
  Oid type = kTextOid;
  int16_t length = -1;    // The size of a value, or -1 if it varies.
  int32_t modifier = -1;  // Encodes a decimal's precision and scale.
};

// The value of $1, $2 and so on.
struct Parameter {
  Oid type = 0;  // 0 leaves the type to the place where the parameter stands.
  bool is_binary = false;
  bool is_null = true;
  std::string value;
};

// How a client wants its rows.
struct RowFormat {
  enum class Kind { kDataRow, kCopyText, kCopyCsv, kCopyBinary };

  Kind kind = Kind::kDataRow;
  // For each column, 1 if its values are binary and 0 if they are text. A single code stands for all columns.
  std::vector<int16_t> codes = {0};
  // The options of COPY.
  bool has_header = false;
  char delimiter = '\t';
  char quote = '"';
  char escape = '"';
  std::string null_text = "\\N";
  std::vector<std::string> quoted_columns;  // "*" stands for all.

  bool IsBinary(size_t column) const {
    const size_t place = codes.size() == 1 ? 0 : column;
    return place < codes.size() && codes[place] == 1;
  }
  bool operator==(const RowFormat&) const = default;
};

// A client's SQL statement, with the parameters and settings that its result depends on.
struct Query {
  std::string text;
  std::vector<Parameter> parameters;
  Properties settings;  // The session's settings that have been given a value. See Settings.
  RowFormat format;
  std::vector<Column> promised_columns;  // If not empty, the columns as the client has been told them.
  bool may_change_views = false;
  // If not 0, the statement sees the tables at the same moment as the others with this number.
  int64_t transaction = 0;
  int64_t transaction_start_us = 0;
};

// What a Backend says of a query.
struct Reply {
  std::vector<Column> columns;       // Only in the first reply.
  std::vector<Oid> parameter_types;  // Only from Describe.
  std::string rows;                  // Whole messages, one for each row.
  int64_t cursor = 0;                // If not 0, there are more rows, which Fetch gives for this number.
  std::vector<std::string> notices;
  Properties changed_settings;  // By set_config().
};

// Runs one session's queries. Its calls throw an SqlError for a query that fails.
class Backend {
 public:
  // Is called again and again while a query waits or runs. It ends the query by throwing.
  using Check = std::function<void()>;

  virtual ~Backend() = default;

  // Finds the types of a query's parameters and columns, and does not run it.
  virtual Reply Describe(const Query& query, const Check& check) = 0;
  // Runs a query, and returns its first rows.
  virtual Reply Open(const Query& query, const Check& check) = 0;
  virtual Reply Fetch(int64_t cursor, const Check& check) = 0;
  // Says that the next Fetch may not come soon, so that other sessions' queries can run.
  virtual void Yield() = 0;
  // Close and EndTransaction never wait or throw.
  virtual void Close(int64_t cursor) = 0;
  virtual void EndTransaction() = 0;
};

}  // namespace meltrun::pgwire
