#pragma once

#include "base/once.h"
#include "pgwire/settings.h"
#include "sql/database.h"
#include "sql/postgres/types.h"

namespace meltrun::sql::postgres {

// A table or a view as one session sees it.
struct Relation {
  catalog::TableName name;
  bool is_view = false;
  // A hash of the name, and so the same in every process. It is a multiple of 4. A table's key is an index with the
  // next OID, and a constraint with the one after that.
  Oid oid = 0;
  bool is_visible = false;  // Whether its name finds it without the namespace.
};

// The catalog's namespaces, tables and views at one time, with the OIDs that PostgreSQL's system catalog gives them.
//
// A name without a namespace is looked for along search_path. Until a session sets that, the name also finds a table
// of any other namespace, provided that there is only one of that name.
class Relations {
 public:
  Relations(Database& database, const pgwire::Settings& settings);

  const std::map<std::string, Oid>& namespaces() const { return namespaces_; }
  const std::vector<Relation>& all() const { return all_; }
  // The namespaces of search_path that exist.
  const std::vector<std::string>& search_path() const { return search_path_; }

  // These return null if there is no such relation. The first also takes the OID of a table's index or constraint.
  const Relation* Find(Oid oid) const;
  const Relation* Find(const std::string& space, const std::string& name) const;

  // The first call loads the outlines of all.
  const Outline& OutlineOf(const Relation& relation) const;

 private:
  Database& database_;
  std::map<std::string, Oid> namespaces_;
  std::vector<Relation> all_;
  std::map<Oid, size_t> index_of_oid_;
  std::vector<std::string> search_path_;
  std::shared_ptr<Once<std::map<catalog::TableName, OutlinePtr>>> outlines_ =
      std::make_shared<Once<std::map<catalog::TableName, OutlinePtr>>>();
};

}  // namespace meltrun::sql::postgres
