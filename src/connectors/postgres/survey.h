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

  // What the pipeline has done so far.
  struct Past {
    // For a new pipeline, an option that names no table or column is an error. Later it is only worth a notice.
    bool is_new;
    RestrictedTables& restricted;  // Each survey brings these up to date.
    // Gives the columns of a table in the warehouse, or none if it does not exist.
    std::function<iceberg::Type(const catalog::TableName&)> columns_of;
  };

  Surveyor(Database& database, Publication& publication, const std::vector<Scope>& scopes, Past past,
           std::function<void(const std::string&)> notify)
      : database_(database),
        publication_(publication),
        scopes_(scopes),
        past_(std::move(past)),
        notify_(std::move(notify)) {}

  // Reads the source's catalog. At a table that cannot be mirrored it throws, saying what to do, unless `may_wait`
  // allows leaving that table out for now. It throws only if two readings agree, since in one the server's statistics
  // and grants can be newer than its tables. `suspected` is the error of the first reading.
  TableMappings Survey(const std::function<bool(const catalog::TableName&)>& may_wait, std::string_view suspected = {});

 private:
  std::map<Oid, std::vector<size_t>> RoutesOf(const std::vector<ListedTable>& listed) const;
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
};

}  // namespace meltrun::ingest::postgres
