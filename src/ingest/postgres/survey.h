#pragma once

#include <map>

#include "ingest/postgres/notes.h"
#include "ingest/postgres/publication.h"
#include "ingest/postgres/scope.h"

namespace meltrun::ingest::postgres {

// Finds the tables that the routes take now, and publishes them.
class Surveyor {
 public:
  using Pairings = std::map<catalog::TableName, Pairing>;

  // What the pipeline has done so far.
  struct Past {
    // For a new pipeline, an option that names no table or column is an error. Later it is worth a notice.
    bool is_new;
    RestrictedTables& restricted;  // Each survey brings them up to date.
    // The columns of a table in the warehouse. None if it does not exist.
    std::function<iceberg::Type(const catalog::TableName&)> columns_of;
  };

  Surveyor(Database& database, Publication& publication, const std::vector<Scope>& scopes, Past past,
           std::function<void(const std::string&)> notify)
      : database_(database),
        publication_(publication),
        scopes_(scopes),
        past_(std::move(past)),
        notify_(std::move(notify)) {}

  // Throws, saying what to do, at a table that cannot be mirrored, unless it `may_wait`. It takes two looks that
  // agree: in one, the server's statistics and grants can be newer than its tables. `suspected` is the first's error.
  Pairings Survey(const std::function<bool(const catalog::TableName&)>& may_wait, std::string_view suspected = {});

 private:
  std::map<Oid, std::vector<size_t>> RoutesOf(const std::vector<Listed>& listed) const;
  std::optional<Error> ObjectionTo(const Inspected& table, const Pairing& pairing) const;
  std::optional<Error> LeakBy(const Pairing& pairing, const iceberg::Type& had) const;
  std::optional<Listed> RestrictedName(Oid table) const;
  void NoteRestricted(const std::vector<Listed>& listed, const std::set<Oid>& accepted);
  void NoteLimits(const Inspected& table) const;
  std::optional<Error> UnusedName(const std::vector<Listed>& listed, const Pairings& pairings) const;

  Database& database_;
  Publication& publication_;
  const std::vector<Scope>& scopes_;
  Past past_;
  std::function<void(const std::string&)> notify_;
};

}  // namespace meltrun::ingest::postgres
