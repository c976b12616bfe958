#include "sql/postgres/relations.h"

#include <absl/strings/ascii.h>

#include "base/hash.h"
#include "base/text.h"

namespace meltrun::sql::postgres {
namespace {

// Gives out OIDs above PostgreSQL's own. They stay below 2^31, as some clients read them as integers.
class OidMaker {
 public:
  Oid For(const std::string& name) {
    constexpr Oid kFirst = 16'384;
    Oid oid = kFirst + 4 * static_cast<Oid>(Hash64(name) % 500'000'000);
    while (!taken_.insert(oid).second) oid += 4;
    return oid;
  }

 private:
  std::set<Oid> taken_;
};

}  // namespace

Relations::Relations(Database& database, const pgwire::Settings& settings)
    : database_(database), namespaces_{{"pg_catalog", 11}, {"information_schema", 13'000}} {
  catalog::Catalog& catalog = database.environment().catalog;
  for (catalog::TableName& name : catalog.VisibleTables([](const Error&) {})) all_.emplace_back(std::move(name));
  for (catalog::TableName& name : catalog.ListViews(std::nullopt)) all_.emplace_back(std::move(name), /*is_view=*/true);
  std::ranges::sort(all_, {}, &Relation::name);
  std::set<std::string> spaces = catalog.Namespaces();
  spaces.erase(catalog::LedgerName().space);
  for (const Relation& relation : all_) spaces.insert(relation.name.space);

  OidMaker oids;
  for (const std::string& space : spaces) namespaces_.emplace(space, oids.For(space));
  for (const std::string& space : settings.SearchPath()) {
    if (const auto found = FindNamed(spaces, space); found != spaces.end()) search_path_.push_back(*found);
  }
  // For each name, the relations that have it, by how early their namespace is on the path.
  std::map<std::string, std::multimap<ptrdiff_t, Relation*>> namesakes;
  for (const auto& [i, relation] : std::views::enumerate(all_)) {
    relation.oid = oids.For(relation.name.ToString());
    index_of_oid_[relation.oid] = i;
    const ptrdiff_t rank = std::ranges::find(search_path_, relation.name.space) - search_path_.begin();
    namesakes[absl::AsciiStrToLower(relation.name.table)].emplace(rank, &relation);
  }
  const bool has_own_path = settings.Get(pgwire::kSearchPath) != pgwire::Settings().Get(pgwire::kSearchPath);
  for (const auto& ranked : namesakes | std::views::values) {
    const auto [rank, first] = *ranked.begin();
    first->is_visible = rank < std::ssize(search_path_) || (!has_own_path && ranked.size() == 1);
  }
}

const Relation* Relations::Find(Oid oid) const {
  const auto found = index_of_oid_.find(oid - oid % 4);
  return found == index_of_oid_.end() ? nullptr : &all_[found->second];
}

const Relation* Relations::Find(const std::string& space, const std::string& name) const {
  auto candidates = all_ | std::views::filter([&](const Relation& one) {
                      return space.empty() ? one.is_visible : absl::EqualsIgnoreCase(one.name.space, space);
                    });
  const auto found =
      FindNamed(candidates, name, [](const Relation& one) -> const std::string& { return one.name.table; });
  return found == candidates.end() ? nullptr : &*found;
}

const Outline& Relations::OutlineOf(const Relation& relation) const {
  const auto load = [&] {
    std::vector<catalog::TableName> tables;
    std::vector<catalog::TableName> views;
    for (const Relation& one : all_) (one.is_view ? views : tables).push_back(one.name);
    return database_.outlines().Load(database_.environment().catalog, tables, views);
  };
  return *outlines_->Get(load).at(relation.name);
}

}  // namespace meltrun::sql::postgres
