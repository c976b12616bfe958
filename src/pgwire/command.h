#pragma once

#include "pgwire/backend.h"

namespace meltrun::pgwire {

// One statement of a client, parsed as far as a session needs. A query's own text is left to the Backend.
struct Command {
  enum class Kind {
    kEmpty,
    kQuery,
    kCopy,
    kViewChange,
    kBegin,
    kCommit,
    kRollback,
    kSavepoint,
    kRelease,
    kRollbackTo,
    kSet,
    kResetAll,
    kShow,
    kDiscardAll,
    kPrepare,
    kExecute,
    kDeallocate,
    kDeclare,
    kFetch,
    kMove,
    kClose,
    kIgnored,  // It undoes what no session here can have done, as UNLISTEN does.
  };
  static constexpr int64_t kAllRows = INT64_MAX;

  // Throws an SqlError if `statement` is malformed, or would change anything but a view.
  static Command Parse(std::string_view statement);

  Kind kind = Kind::kEmpty;
  std::string tag;   // How the server reports that it is done, like "CREATE VIEW".
  std::string name;  // Of the setting, savepoint, prepared statement or cursor. Empty for ALL.
  std::string query;
  // What BEGIN or SET assigns. No value stands for the default.
  std::vector<std::pair<std::string, std::optional<std::string>>> assignments;
  bool is_local = false;               // Whether the assignments end with the transaction.
  bool continues = false;              // COMMIT AND CHAIN, or DECLARE ... WITH HOLD.
  std::vector<std::string> arguments;  // The types of PREPARE, or the values of EXECUTE, as SQL.
  int64_t row_count = kAllRows;        // Of FETCH and MOVE.
  RowFormat format;                    // Of COPY and DECLARE.
};

// The highest n of any $n in `query`.
size_t CountParameters(std::string_view query);
// Returns `query` with each $n replaced by `replace(n - 1)`.
std::string ReplaceParameters(std::string_view query, const std::function<std::string(size_t)>& replace);

}  // namespace meltrun::pgwire
