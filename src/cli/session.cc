#include "cli/session.h"

#include <absl/strings/strip.h>

#include "base/machine.h"
#include "base/units.h"
#include "catalog/sql_catalog.h"

namespace meltrun::cli {
namespace {

std::unique_ptr<catalog::SqlDatabase> OpenDatabase(const Arguments& arguments, const std::filesystem::path& warehouse) {
  if (!arguments.Has("--catalog")) return catalog::OpenSqlite(warehouse / "catalog.db");
  const std::string uri = arguments.Text("--catalog");
  // As in SQLAlchemy and so in PyIceberg: three slashes before a relative path, four before an absolute one.
  if (std::string_view path = uri; absl::ConsumePrefix(&path, "sqlite:///") && !path.empty())
    return catalog::OpenSqlite(path);
  // The address is not repeated, as it may hold a password.
  throw Error::Usage("--catalog is not the address of a SQLite catalog",
                     "This version takes sqlite:///relative/path.db or sqlite:////absolute/path.db.");
}

int64_t MemoryBudget(const Arguments& arguments) {
  const int64_t bytes =
      arguments.Parsed("--memory", ParseBytes).value_or(std::max(64 * kMiB, AvailableMemoryBytes() / 2));
  if (bytes < 16 * kMiB) throw Error::Usage("--memory must be at least 16MiB", "Write it like 512MiB or 2GiB.");
  return bytes;
}

}  // namespace

std::vector<Option> Session::Options() {
  return {
      {"--warehouse", "PATH", "Where new tables go (default: ./warehouse)"},
      {"--catalog", "URI", "sqlite:///PATH (default: catalog.db in the warehouse)"},
      {"--catalog-name", "NAME", "The name that other engines know the catalog by (default: default)"},
      {"--cache-dir", "PATH", "For key indexes and spills; safe to delete (default: _meltrun/cache in the warehouse)"},
      {"--memory", "SIZE", "The memory to stay within, like 2GiB (default: half of the machine's or cgroup's)"},
      {"--threads", "N", "Worker threads (default: one for each core)"},
      {"--json", "", "Print the report as one JSON document"},
  };
}

Session::Session(const Arguments& arguments)
    : wants_json_(arguments.Has("--json")),
      warehouse_(arguments.Parsed("--warehouse", storage::LocalPath).value_or("warehouse")),
      catalog_(std::make_unique<catalog::SqlCatalog>(OpenDatabase(arguments, warehouse_),
                                                     arguments.Text("--catalog-name", "default"),
                                                     storage::LocalLocation(warehouse_), store_, meter_)),
      pool_(static_cast<int>(std::min<int64_t>(arguments.Positive("--threads", AvailableCores()), 1024))),
      environment_{store_,
                   *catalog_,
                   clock_,
                   pool_,
                   MemoryBudget(arguments),
                   arguments.Text("--cache-dir", warehouse_ / "_meltrun" / "cache")} {}

Option TableArgument() { return {"TABLE", "", "namespace.table", Option::kRequired}; }

catalog::TableName TableNameIn(const Arguments& arguments) {
  return catalog::TableName::Parse(arguments.Text("TABLE"));
}

}  // namespace meltrun::cli
