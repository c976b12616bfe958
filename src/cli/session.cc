#include "cli/session.h"

#include <absl/strings/strip.h>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/rest_catalog.h"
#include "catalog/sql_catalog.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

namespace fs = std::filesystem;

bool IsRestCatalog(const std::string& uri) { return uri.starts_with("http://") || uri.starts_with("https://"); }

// A REST catalog may know its warehouse by a name, which is no place.
std::optional<fs::path> LocalWarehouse(const Arguments& arguments) {
  if (IsRestCatalog(arguments.Text("--catalog")) || storage::IsOnS3(arguments.Text("--warehouse"))) return std::nullopt;
  return arguments.Parsed("--warehouse", storage::LocalPath).value_or("warehouse");
}

// Iceberg's other clients take a store's properties among the catalog's, so both work.
Properties StorageProperties(const Arguments& arguments) {
  const Properties given = arguments.Pairs("--storage-property");
  const std::vector<std::string> known = storage::S3Client::PropertyNames();
  for (const auto& [name, value] : given) {
    if (std::ranges::contains(known, name)) continue;
    PrintNotice(
        fmt::format("the storage property {} has no effect. {}", name, SuggestAmong(name, known, "properties")));
  }
  Properties all = Overlaid(arguments.Pairs("--catalog-property"), given);
  if (TextProperty(all, "s3.sse.type", "none") != "none") {
    throw Error::Usage("s3.sse.type is not supported, so files would not be encrypted as it asks",
                       "Make that encryption the bucket's default, and remove the property.");
  }
  return all;
}

std::unique_ptr<catalog::SqlDatabase> OpenDatabase(const Arguments& arguments) {
  if (!arguments.Has("--catalog")) {
    if (const auto warehouse = LocalWarehouse(arguments)) return catalog::OpenSqlite(*warehouse / "catalog.db");
    throw Error::Usage("a warehouse on S3 needs --catalog",
                       "Give sqlite:///catalog.db, postgresql://host/database or a REST catalog's https:// address.");
  }
  const std::string uri(absl::StripPrefix(arguments.Text("--catalog"), "jdbc:"));
  // As in SQLAlchemy and so in PyIceberg: three slashes before a relative path, four before an absolute one, and
  // perhaps a driver's name after a plus.
  if (std::string_view path = uri; absl::ConsumePrefix(&path, "sqlite:///") && !path.empty())
    return catalog::OpenSqlite(path);
  const std::string scheme = uri.substr(0, uri.find_first_of("+:"));
  if ((scheme == "postgresql" || scheme == "postgres") && uri.contains("://")) {
    return catalog::OpenPostgres(scheme + uri.substr(uri.find("://")), arguments.Pairs("--catalog-property"));
  }
  // The address is not repeated, as it may hold a password.
  throw Error::Usage(arguments.LabelOf("--catalog") + " is not the address of a catalog",
                     "It takes sqlite:///relative/path.db, sqlite:////absolute/path.db, postgresql://host/database or "
                     "a REST catalog's https:// address.");
}

fs::path CacheFolder(const Arguments& arguments) {
  if (arguments.Has("--cache-dir")) return arguments.Text("--cache-dir");
  if (const auto warehouse = LocalWarehouse(arguments)) return *warehouse / "_meltrun" / "cache";
  return UserFolder("XDG_CACHE_HOME", ".cache");
}

// A reader may have no right to write to the warehouse.
fs::path SpillFolder(const Arguments& arguments) {
  const std::string folder = arguments.Text("--cache-dir", FirstVariable({"TMPDIR"}));
  return folder.empty() ? "/tmp" : folder;
}

int64_t MemoryBudget(const Arguments& arguments) {
  const int64_t bytes =
      arguments.Parsed("--memory", ParseBytes).value_or(std::max(64 * kMiB, AvailableMemoryBytes() / 2));
  if (bytes < 16 * kMiB)
    throw Error::Usage(arguments.LabelOf("--memory") + " must be at least 16MiB", "Write it like 512MiB or 2GiB.");
  return bytes;
}

}  // namespace

std::vector<Option> Session::Options() {
  return {
      {"--warehouse", "PLACE",
       "Where new tables go: a folder, s3://... or a REST catalog's name for it (default: ./warehouse)"},
      {"--catalog", "URI", "sqlite:///PATH, postgresql://... or https://... (default: catalog.db in the warehouse)"},
      {"--catalog-name", "NAME", "The name that other engines know the catalog by (default: default)"},
      {"--catalog-property", "NAME=VALUE", "Like credential=ID:SECRET; may be repeated", Option::kRepeated},
      {"--storage-property", "NAME=VALUE", "Like s3.endpoint=http://localhost:9000; may be repeated",
       Option::kRepeated},
      {"--cache-dir", "PATH", "For key indexes and spills; safe to delete"},
      {"--memory", "SIZE", "The memory to stay within, like 2GiB (default: half of the machine's or cgroup's)"},
      {"--threads", "N", "Worker threads (default: one for each core)"},
      {"--ledger", "WHEN", "Record costs: auto (default: if the command commits), on (queries too) or off"},
      {"--json", "", "Print the report as one JSON document"},
  };
}

Session::Session(const Arguments& arguments, const Config& config)
    : config_(config),
      settings_(arguments),
      wants_json_(arguments.Flag("--json")),
      warehouse_(arguments.Text("--warehouse", "warehouse")),
      local_warehouse_(LocalWarehouse(arguments).value_or("")),
      store_(StorageProperties(arguments), clock_),
      catalog_(OpenCatalog(arguments)),
      pool_(ThreadsIn(arguments, AvailableCores())),
      environment_{
          store_, *catalog_, clock_, pool_, MemoryBudget(arguments), CacheFolder(arguments), SpillFolder(arguments)} {}

std::unique_ptr<catalog::Catalog> Session::OpenCatalog(const Arguments& arguments) {
  if (const std::string uri = arguments.Text("--catalog"); IsRestCatalog(uri)) {
    Properties properties = Overlaid(arguments.Pairs("--storage-property"), arguments.Pairs("--catalog-property"));
    properties["uri"] = uri;
    if (arguments.Has("--warehouse")) properties.emplace("warehouse", warehouse_);
    return std::make_unique<catalog::RestCatalog>(std::move(properties), store_.s3_client(), clock_);
  }
  return std::make_unique<catalog::SqlCatalog>(OpenDatabase(arguments), arguments.Text("--catalog-name", "default"),
                                               storage::CanonicalLocation(warehouse_), store_);
}

service::Bookkeeper Session::KeepBooks(Account host) const {
  using enum service::Bookkeeper::Writes;
  const auto writes = settings_.Choice<service::Bookkeeper::Writes>(
      "--ledger", {{"auto", host.kind == Account::kQuery ? kNever : kWithOthers}, {"on", kAlways}, {"off", kNever}});
  return {environment_, writes, PrintNotice, std::move(host)};
}

Millis Session::usual_lease() const {
  return settings_.Text("--catalog", "sqlite:").contains("sqlite:") ? Millis(0) : std::chrono::minutes(2);
}

int ThreadsIn(const Arguments& arguments, int fallback) {
  return arguments.Has("--threads") ? static_cast<int>(std::min<int64_t>(arguments.Positive("--threads", 1), 1024))
                                    : fallback;
}

Usage UsageOfLifetime(double seconds) {
  Usage usage = ProcessUsage();
  usage[Counter::kMemoryKibSeconds] = std::llround(static_cast<double>(ResidentBytes()) / kKiB * seconds);
  return usage;
}

Option TableArgument() { return {"TABLE", "", "namespace.table", Option::kRequired}; }

catalog::TableName TableNameIn(const Arguments& arguments) {
  return catalog::TableName::Parse(arguments.Text("TABLE"));
}

}  // namespace meltrun::cli
