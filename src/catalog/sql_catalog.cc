#include "catalog/sql_catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/meter.h"
#include "catalog/metadata_files.h"
#include "catalog/metering.h"

namespace meltrun::catalog {
namespace {

// The later of the two layouts added this column, to keep views beside tables.
constexpr std::string_view kTypeColumn = "iceberg_type";

}  // namespace

bool SqlCatalog::has_type_column() const { return std::ranges::contains(layout_, kTypeColumn); }

// Another process may add the column and a view at any time, so the earlier layout is checked again on each use.
bool SqlCatalog::FindLayout() {
  if (has_type_column()) return true;
  layout_.clear();
  for (const auto& row : database_->ColumnsOf("iceberg_tables")) layout_.push_back(row[0].value_or(""));
  return !layout_.empty();
}

void SqlCatalog::CreateLayout() {
  database_->Execute(R"(CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
      catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL,
      property_value VARCHAR(1000), PRIMARY KEY (catalog_name, namespace, property_key)))",
                     {});
  database_->Execute(R"(CREATE TABLE IF NOT EXISTS iceberg_tables (
      catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
      metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
      PRIMARY KEY (catalog_name, table_namespace, table_name)))",
                     {});
  Invariant(FindLayout());
}

SqlDatabase::Result SqlCatalog::Execute(std::string_view statement, SqlDatabase::Values parameters) {
  parameters.emplace(parameters.begin(), name_);
  return database_->Execute(std::string(statement), parameters);
}

std::string_view SqlCatalog::OfKind(Kind kind) const {
  if (kind == Kind::kView) return has_type_column() ? "AND iceberg_type = 'VIEW'" : "AND FALSE";
  return has_type_column() ? "AND COALESCE(iceberg_type, 'TABLE') = 'TABLE'" : "";
}

std::vector<SqlDatabase::Values> SqlCatalog::Select(std::optional<Kind> kind, const std::string& columns,
                                                    const std::string& condition, SqlDatabase::Values parameters) {
  const std::scoped_lock lock(mutex_);
  Count(Counter::kCatalogRequests);
  if (!FindLayout()) return {};
  const std::string query = fmt::format("SELECT {} FROM iceberg_tables WHERE catalog_name = $1 {} {}", columns,
                                        condition, kind ? OfKind(*kind) : "");
  return Execute(query, std::move(parameters)).rows;
}

std::vector<TableName> SqlCatalog::List(Kind kind, const std::optional<std::string>& space) {
  std::vector<TableName> names;
  const auto rows = Select(kind, "table_namespace, table_name", space ? "AND table_namespace = $2" : "",
                           space ? SqlDatabase::Values{space} : SqlDatabase::Values());
  for (const auto& row : rows) names.push_back({row[0].value_or(""), row[1].value_or("")});
  std::ranges::sort(names);
  return names;
}

void SqlCatalog::ReadCurrent(Kind kind, const TableName& name, const std::function<void(const std::string&)>& read) {
  const auto look_up = [&] {
    return Select(kind, "metadata_location", "AND table_namespace = $2 AND table_name = $3", {name.space, name.table});
  };
  for (auto rows = look_up(); !rows.empty();) {
    try {
      return read(rows[0][0].value_or(""));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNotFound) throw;
      if (const auto before = std::exchange(rows, look_up()); before == rows) throw;
    }
  }
}

std::optional<TableVersion> SqlCatalog::Load(const TableName& name, const std::optional<TableVersion>& known) {
  std::optional<TableVersion> version;
  ReadCurrent(Kind::kTable, name, [&](const std::string& location) { version = VersionAt(location, known); });
  return version;
}

TableVersion SqlCatalog::VersionAt(const std::string& location, const std::optional<TableVersion>& known) {
  return known && known->metadata_location == location ? *known : ReadVersion(store_, location);
}

Catalog::Loader SqlCatalog::Pin(bool lasts) {
  std::map<TableName, std::string> locations;
  for (const auto& row : Select(Kind::kTable, "table_namespace, table_name, metadata_location", "", {}))
    locations[{row[0].value_or(""), row[1].value_or("")}] = row[2].value_or("");
  Loader load = [this, locations](const TableName& name, const std::optional<TableVersion>& known) {
    const auto found = locations.find(name);
    return found == locations.end() ? std::nullopt : std::optional(VersionAt(found->second, known));
  };
  if (!lasts) return load;
  const auto read = [&](const TableName& name) {
    const std::string& location = locations.at(name);
    MetadataCopyPtr& copy = last_copies_.at(name);
    if (!copy || copy->location != location)
      copy = MetadataCopy::Of(location, std::string_view(*store_.Read(location)));
    return copy;
  };
  const std::scoped_lock lock(copies_mutex_);
  std::erase_if(last_copies_, [&](const auto& one) { return !locations.contains(one.first); });
  for (const TableName& name : locations | std::views::keys) last_copies_.try_emplace(name);
  return LoaderOfCopies({std::from_range, locations | std::views::keys}, read, std::move(load));
}

std::string SqlCatalog::UsualFolder(const TableName& name) const {
  // The folder of this namespace holds meltrun's cache, which may be deleted at any time.
  if (name.space == "_meltrun") throw Error::Usage("the namespace _meltrun is reserved", "Choose another.");
  return fmt::format("{}/{}/{}", warehouse_, name.space, name.table);
}

bool SqlCatalog::IsUsedByOther(const TableName& name, const std::string& folder) {
  const std::string is_of_other = R"(AND NOT (table_namespace = $2 AND table_name = $3)
      AND substr(metadata_location, 1, length(CAST($4 AS TEXT))) = $4)";
  return !Select(std::nullopt, "1", is_of_other, {name.space, name.table, folder + "/"}).empty();
}

// A renamed table or view keeps its folder, so the usual folder for a name may be taken.
std::string SqlCatalog::NewTableLocation(const TableName& name) {
  const std::string usual = UsualFolder(name);
  std::string folder = usual;
  for (int number = 2; IsUsedByOther(name, folder + "/metadata");) folder = fmt::format("{}-{}", usual, number++);
  return folder;
}

bool SqlCatalog::SetMetadataLocation(Kind kind, const TableName& name, const std::string& base_location,
                                     const std::string& metadata_location) {
  SqlDatabase::Values values = {name.space, name.table, metadata_location};
  if (!base_location.empty()) {
    values.emplace_back(base_location);
    const std::string swap = R"(UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5
        WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 AND metadata_location = $5)";
    return Execute(swap, values).changed_rows == 1;
  }
  // The next FindLayout sees the new column, unless this transaction is rolled back.
  const bool adds_column = kind == Kind::kView && !has_type_column();
  if (adds_column) database_->Execute("ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)", {});
  MarkNamespace(name.space);
  const bool typed = adds_column || has_type_column();
  if (typed) values.emplace_back(kind == Kind::kView ? "VIEW" : "TABLE");
  const std::string insert = fmt::format(R"(INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name,
      metadata_location {}) VALUES ($1, $2, $3, $4 {}) ON CONFLICT DO NOTHING)",
                                         typed ? ", iceberg_type" : "", typed ? ", $5" : "");
  return Execute(insert, values).changed_rows == 1;
}

CommitResult SqlCatalog::Transact(const std::function<bool()>& work) {
  const std::scoped_lock lock(mutex_);
  Count(Counter::kCatalogRequests);
  for (int attempts_left = 3; !FindLayout();) {
    try {
      CreateLayout();
    } catch (const Error&) {
      // In PostgreSQL, IF NOT EXISTS fails when another session creates the same table at that moment.
      if (--attempts_left == 0) throw;
    }
  }
  const auto roll_back = [&] {
    try {
      database_->Execute("ROLLBACK", {});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the failure has ended the transaction already.
    }
  };
  database_->BeginWriting();
  try {
    if (!work()) {
      roll_back();
      return {Outcome::kConflict};
    }
  } catch (const Error&) {
    roll_back();
    throw;
  }
  try {
    database_->Execute("COMMIT", {});
  } catch (const Error& error) {
    roll_back();
    return {.outcome = Outcome::kUnknown, .reason = error.what()};
  }
  return {Outcome::kCommitted};
}

bool SqlCatalog::TransactOrThrow(const std::function<bool()>& work) {
  const CommitResult result = Transact(work);
  if (result.outcome == Outcome::kUnknown)
    throw Error(result.reason, "See whether the catalog has the change now.", ErrorKind::kUncertain);
  return result.outcome == Outcome::kCommitted;
}

CommitResult SqlCatalog::Commit(std::vector<TableUpdate> updates) {
  std::vector<TableVersion> versions(updates.size());
  ForEachWaiting(updates.size(), [&](size_t i) {
    const Charging charging(MeterFor(updates[i].name));
    versions[i] = WriteVersion(store_, updates[i]);
  });
  // By name, so that two transactions cannot each wait for the other.
  std::vector order(std::from_range, std::views::iota(size_t{0}, updates.size()));
  std::ranges::sort(order, {}, [&](size_t i) { return updates[i].name; });
  CommitResult result = Transact([&] {
    return std::ranges::all_of(order, [&](size_t i) {
      const auto& [name, base, next] = updates[i];
      return SetMetadataLocation(Kind::kTable, name, base ? base->metadata_location : "",
                                 versions[i].metadata_location);
    });
  });
  if (result.outcome == Outcome::kCommitted) result.versions = versions;
  // A table can be registered under a second name, which stays at the version that it was given.
  const auto is_in_use = [&](const std::string& location) {
    return !Select(Kind::kTable, "1", "AND metadata_location = $2", {location}).empty();
  };
  ForEachWaiting(updates.size(), [&](size_t i) {
    const Charging charging(MeterFor(updates[i].name));
    if (result.outcome == Outcome::kCommitted) TidyAfterCommit(store_, updates[i], versions[i], is_in_use);
    if (result.outcome == Outcome::kConflict) store_.Delete(versions[i].metadata_location);
  });
  return result;
}

bool SqlCatalog::Register(Kind kind, const TableName& name, const std::string& metadata_location) {
  return TransactOrThrow([&] { return SetMetadataLocation(kind, name, "", metadata_location); });
}

bool SqlCatalog::Repoint(const TableName& name, const TableVersion& base, const std::string& metadata_location) {
  return TransactOrThrow(
      [&] { return SetMetadataLocation(Kind::kTable, name, base.metadata_location, metadata_location); });
}

bool SqlCatalog::DeleteRow(Kind kind, const TableName& name) {
  const std::scoped_lock lock(mutex_);
  Count(Counter::kCatalogRequests);
  if (!FindLayout()) return false;
  const std::string statement =
      fmt::format("DELETE FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 {}",
                  OfKind(kind));
  return Execute(statement, {name.space, name.table}).changed_rows == 1;
}

}  // namespace meltrun::catalog
