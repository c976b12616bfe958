#pragma once

#include "connectors/postgres/inspection.h"

namespace meltrun::ingest::postgres {

// The PostgreSQL publication that chooses which tables the slot sends.
//
// A publication that someone else has created is used as it is. Otherwise meltrun manages a pair of them. PostgreSQL
// refuses updates and deletes in a table that publishes them and has no replica identity, so such a table goes in the
// second publication, which has only inserts and truncates.
class Publication {
 public:
  // Looks up the publication. Throws if it exists and leaves out some kind of change. Without `may_change`, or on a
  // standby, SetTables does nothing.
  Publication(Database& database, const Address& address, bool may_change = true);

  // Whether meltrun manages the publication, or will create it.
  bool is_managed() const { return is_managed_; }
  // The publications to give to START_REPLICATION.
  std::vector<std::string> names() const;
  // Whether stored generated columns are published.
  bool has_generated_columns() const { return has_generated_columns_; }

  // Returns why the table cannot be mirrored through this publication, or nothing if it can.
  std::optional<Error> ObjectionTo(const InspectedTable& table) const;
  // Makes a managed publication contain exactly `tables`, and creates it if need be. Returns whether anything changed.
  // Without `may_wait`, it skips each table that is locked.
  bool SetTables(const std::vector<const InspectedTable*>& tables, bool may_wait);
  // Whether the table is in the publication that SetTables puts it in.
  bool HasInPlace(const InspectedTable& table) const {
    return !is_managed_ || !may_change_ || table.publication == NameFor(table.definition);
  }
  // Drops the publications if meltrun manages them.
  void DropIfManaged();

 private:
  const std::string& NameFor(const TableDefinition& definition) const {
    return definition.sends_changes ? name_ : inserts_name_;
  }
  std::string CreateStatement(const std::string& name, std::string_view changes) const;
  std::optional<Error> ObjectionToKinds(const Json& options) const;
  bool ExecuteAll(const std::vector<std::string>& statements, bool may_wait);
  void ExecuteDdl(const std::string& statements, std::string_view lock_timeout = "10s");

  Database& database_;
  const std::string name_;
  const std::string inserts_name_;
  const std::string comment_;
  const bool may_change_;
  bool is_managed_ = true;
  bool has_generated_columns_;
};

// The value of a publication's option `publish` that leaves out no change.
inline constexpr std::string_view kAllChanges = "insert, update, delete, truncate";

// The SQL comment that marks a publication as meltrun's own.
inline std::string MarkOfManagedPublication(const Address& address) {
  return "Kept by meltrun for the slot " + address.slot;
}

// Returns advice on how to give the table a replica identity, so that its updates and deletes can be published.
std::string HowToIdentifyRows(const InspectedTable& table);

}  // namespace meltrun::ingest::postgres
