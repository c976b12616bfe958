#pragma once

#include <set>

#include "connectors/postgres/pgoutput.h"

namespace meltrun::ingest::postgres {

// The columns that a table has had of late. The source's catalog is ahead of the stream, and the stream has only the
// names of the columns, in the order of their numbers. This tells which of the present columns those are.
class ColumnHistory {
 public:
  // Transactions before `unseen_until` may lack columns that were added before this history began, without a default.
  explicit ColumnHistory(Lsn unseen_until = 0) : unseen_until_(unseen_until), until_(unseen_until) {}

  // Takes note of DDL that has committed before `until`.
  void Note(const TableDefinition& before, const TableDefinition& now, Lsn until);
  // Forgets the DDL, if the stream has passed all of it.
  void ForgetIfPassed(Lsn reached);

  // Nothing may commit before the stream has come here, since a restart would not know this history.
  Lsn needed_until() const { return needed_until_; }
  bool WasDropped(const std::string& name) const;
  // The text of the value that each newly added column has in the rows from before it, by the column's present name.
  std::map<std::string, std::string> ValuesOfOldRows(const TableDefinition& now) const;

  // Returns `relation` with the columns' present names, and with no names for those that have been dropped. Returns
  // nothing unless there is just one way in which the table can have had those columns in that transaction.
  std::optional<Relation> Match(const Relation& relation, const TableDefinition& now, const Begin& transaction) const;

 private:
  struct Past {
    std::set<std::string> former_names;
    bool is_added = false;
    bool is_dropped = false;
    Oid type = 0;  // The last that it had.
    std::optional<std::string> value_of_old_rows;
  };

  Lsn unseen_until_;
  Lsn until_;
  Lsn needed_until_ = 0;
  std::map<int, Past> columns_;  // By number.
};

}  // namespace meltrun::ingest::postgres
