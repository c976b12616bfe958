#pragma once

#include <map>

#include "connectors/postgres/notes.h"
#include "connectors/postgres/publication.h"
#include "connectors/postgres/scope.h"

namespace meltrun::ingest::postgres {

// Finds the source tables that the routes take now, checks that they can be mirrored, and puts them in the publication.
class Surveyor {
 public:
  // By the names of the mirrors.
  using TableMappings = std::map<catalog::TableName, TableMapping>;

  // Why a table cannot be mirrored now.
  struct Fault {
    size_t route;
    Error error;
  };
  struct Result {
    TableMappings mappings;
    std::map<catalog::TableName, Fault> faults;
  };

  // What the pipeline has done so far.
  struct Past {
    // For a new pipeline, an option that names no table or column is an error. Later it is only worth a notice.
    bool is_new;
    RestrictedTables& restricted;  // Each survey brings these up to date.
    // Gives the columns of a table in the warehouse, or none if it does not exist. They have the names that `source`
    // has for them now.
    std::function<iceberg::Type(const catalog::TableName&, const TableDefinition& source)> columns_of;
    std::function<bool(const catalog::TableName&, Oid)> is_mirror_of;
    // Gives the columns that `source` has renamed since a table in the warehouse last stored its definition.
    std::function<table::Renames(const catalog::TableName&, const TableDefinition& source)> renames_of;
    // The mirrors that have been copied again and again for their filters, and so need REPLICA IDENTITY FULL.
    const std::set<catalog::TableName>& need_full_identity;
  };

  Surveyor(Database& database, Publication& publication, const std::vector<Scope>& scopes, Past past,
           std::function<void(const std::string&)> notify)
      : database_(database),
        publication_(publication),
        scopes_(scopes),
        past_(std::move(past)),
        notify_(std::move(notify)) {}

  // Reads the source's catalog. At a table that cannot be mirrored it throws, saying what to do, unless
  // `allows_faults`. Even then, a run that does not follow its source needs some table without a fault. In one that
  // does, it is also a fault if publishing a table would have to wait for a lock.
  Result Survey(bool allows_faults, bool follows);

 private:
  // Returns nothing if the catalog must be read again.
  std::optional<Result> TrySurvey(bool allows_faults, bool follows);
  std::map<Oid, std::vector<size_t>> RoutesOf(const std::vector<ListedTable>& listed, Result& result) const;
  std::optional<Error> ObjectionTo(const InspectedTable& table, const TableMapping& mapping) const;
  std::optional<Error> LeakBy(const TableMapping& mapping, const iceberg::Type& had) const;
  std::optional<ListedTable> RestrictedName(Oid table) const;
  void NoteRestricted(const std::vector<ListedTable>& listed, const std::set<Oid>& accepted);
  void NoteLimits(const InspectedTable& table) const;
  std::optional<Error> UnusedName(const std::vector<ListedTable>& listed, const TableMappings& mappings) const;

  Database& database_;
  Publication& publication_;
  const std::vector<Scope>& scopes_;
  Past past_;
  std::function<void(const std::string&)> notify_;
  // The faults of the last reading. A fault counts only if two readings agree, since in one the server's statistics and
  // grants can be newer than its tables.
  std::set<std::string> suspected_;
};

}  // namespace meltrun::ingest::postgres
