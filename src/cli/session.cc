#include "cli/session.h"

#include "base/machine.h"
#include "base/text.h"
#include "catalog/registry.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

namespace fs = std::filesystem;

catalog::CatalogOptions CatalogOptionsIn(const Arguments& arguments) {
  const auto as_given = [](const std::string& text) { return text; };
  return {.uri = arguments.Parsed("--catalog", as_given),
          .uri_label = arguments.LabelOf("--catalog"),
          .name = arguments.Text("--catalog-name", "default"),
          .warehouse = arguments.Parsed("--warehouse", as_given),
          .properties = arguments.Pairs("--catalog-property"),
          .storage_properties = arguments.Pairs("--storage-property")};
}

// Returns nothing unless the warehouse is a local folder.
std::optional<fs::path> LocalWarehouse(const Arguments& arguments) {
  if (!WarehouseIsLocation(CatalogOptionsIn(arguments)) || storage::IsRemote(arguments.Text("--warehouse")))
    return std::nullopt;
  return arguments.Parsed("--warehouse", storage::LocalPath).value_or(catalog::kDefaultWarehouse);
}

int64_t MemoryBudget(const Arguments& arguments) {
  const int64_t bytes =
      arguments.Parsed("--memory", ParseBytes).value_or(std::max(64 * kMiB, AvailableMemoryBytes() / 2));
  if (bytes < 16 * kMiB)
    throw Error::Usage(arguments.LabelOf("--memory") + " must be at least 16MiB", "Write it like 512MiB or 2GiB.");
  return bytes;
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

fs::path CacheFolder(const Arguments& arguments) {
  if (arguments.Has("--cache-dir")) return arguments.Text("--cache-dir");
  if (const auto warehouse = LocalWarehouse(arguments)) return *warehouse / "_meltrun" / "cache";
  return UserFolder("XDG_CACHE_HOME", ".cache");
}

int64_t DataCacheBytes(const Arguments& arguments) {
  const auto parse = [](const std::string& text) { return text == "off" ? 0 : ParseBytes(text); };
  return arguments.Parsed("--data-cache", parse).value_or(10 * kGiB);
}

// Not in the warehouse, since a reader may have no right to write there.
fs::path SpillFolder(const Arguments& arguments) {
  const std::string folder = arguments.Text("--cache-dir", FirstVariable({"TMPDIR"}));
  return folder.empty() ? "/tmp" : folder;
}

}  // namespace

std::vector<Option> Session::Options() {
  return {
      Option{"--warehouse", "PLACE",
             "Where new tables go: a folder, s3://... or a REST catalog's name for it (default: ./warehouse)"}
          .TakingPath(),
      Option{"--catalog", "URI",
             "sqlite:///PATH, postgresql://... or https://... (default: catalog.db in the warehouse)"}
          .TakingPath(Option::Path::kYes, "sqlite:///"),
      {"--catalog-name", "NAME", "The name that other engines know the catalog by (default: default)"},
      {"--catalog-property", "NAME=VALUE", "Like credential=ID:SECRET; may be repeated", Option::kRepeated},
      {"--storage-property", "NAME=VALUE", "Like s3.endpoint=http://localhost:9000; may be repeated",
       Option::kRepeated},
      Option{"--cache-dir", "PATH", "For key indexes, the data cache and spills; safe to delete"}.TakingPath(),
      {"--data-cache", "SIZE", "The disk space for copies of remote tables' files, or off (default: 10GiB)"},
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
      warehouse_(arguments.Text("--warehouse", catalog::kDefaultWarehouse)),
      local_warehouse_(LocalWarehouse(arguments).value_or("")),
      memory_bytes_(MemoryBudget(arguments)),
      store_(StorageProperties(arguments), clock_, memory_bytes_),
      cached_store_(store_, CacheFolder(arguments), DataCacheBytes(arguments),
                    std::bind_front(&storage::S3Client::EndpointOf, &store_.s3_client())),
      catalog_(OpenCatalog(CatalogOptionsIn(arguments), store_, clock_)),
      pool_(ThreadsIn(arguments, AvailableCores())),
      environment_{cached_store_,         *catalog_, clock_, pool_, memory_bytes_, CacheFolder(arguments),
                   SpillFolder(arguments)} {}

service::Bookkeeper Session::KeepBooks(Account host) const {
  using enum service::Bookkeeper::Writes;
  const auto writes = settings_.Choice<service::Bookkeeper::Writes>(
      "--ledger", {{"auto", host.kind == Account::kQuery ? kNever : kWithOthers}, {"on", kAlways}, {"off", kNever}});
  return {environment_, writes, PrintNotice, std::move(host)};
}

Millis Session::default_lease() const {
  return IsShareable(CatalogOptionsIn(settings_)) ? std::chrono::minutes(2) : Millis(0);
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
