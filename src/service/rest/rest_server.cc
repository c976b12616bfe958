#include "service/rest/rest_server.h"

#include <absl/strings/str_replace.h>

#include "base/meter.h"
#include "base/random.h"
#include "base/text.h"
#include "catalog/metadata_files.h"
#include "service/rest/names.h"
#include "service/rest/updates.h"
#include "service/rest/validation.h"
#include "service/rest/view_server.h"
#include "storage/stores.h"
#include "table/gc/purge.h"

namespace meltrun::service {
namespace {

using catalog::TableName;
using catalog::TableVersion;
using net::Reply;

constexpr size_t kValueBytesMax = 1000;  // The width of the SQL catalog's column for a property's value.

Properties NamespacePropertiesIn(const Json& body, const char* member) {
  Properties properties;
  const Json given = OptionalMember<Json>(body, member).value_or(Json::object());
  for (const auto& [name, value] : given.get_ref<const Json::object_t&>()) {
    properties[name] = value;
    if (properties[name].size() > kValueBytesMax || name.size() > kNameBytesMax)
      throw Error::Usage(fmt::format("the property {} is too long", Excerpt(name)));
  }
  return properties;
}

HttpError NoSuchTable(const TableName& name) { return NotFound(NameKind::kTable, name); }
HttpError TableExists(const TableName& name) { return AlreadyExists(NameKind::kTable, NameKind::kTable, name); }
Reply NoContent() { return {204}; }

// Not every engine makes local folders itself.
void MakeFolders(const iceberg::TableMetadata& table) {
  if (!storage::IsLocal(table.location)) return;
  for (const char* name : {"metadata", "data"}) {
    std::error_code failure;
    std::filesystem::create_directories(storage::LocalPath(table.location) / name, failure);
    if (failure == std::errc::not_a_directory) throw Error::Usage(table.location + " is a file, or lies within one");
  }
}

// Marks the table as changed in the meter, so that the ledger records its size.
void NoteChange(const TableName& name) {
  const Charging charging(MeterOfTable(name.ToString()));
  Count(Counter::kCommits);
}

class RestServer {
 public:
  RestServer(const table::Environment& environment, catalog::SqlCatalog& catalog, std::string warehouse,
             Properties config, live::WriterDirectory* writers, std::function<void(const std::string&)> notify)
      : environment_(environment),
        catalog_(catalog),
        warehouse_(std::move(warehouse)),
        config_(std::move(config)),
        writers_(writers),
        notify_(std::move(notify)) {}

  Reply ListNamespaces(const RoutedRequest& request) {
    const std::string parent = SpaceIn(TextProperty(request.call.query, "parent"));
    if (!parent.empty()) RequireNamespace(catalog_, parent);
    const std::string prefix = parent.empty() ? "" : parent + ".";
    Json spaces = Json::array();
    for (const std::string& space : catalog_.Namespaces()) {
      if (space.starts_with(prefix) && space.find('.', prefix.size()) == std::string::npos)
        spaces.push_back(LevelsOf(space));
    }
    return JsonReply({{"namespaces", spaces}});
  }

  Reply CreateNamespace(const RoutedRequest& request) {
    const Json body = request.Body();
    const std::string space = SpaceOf(body.at("namespace"));
    RequireName(absl::StrReplaceAll(space, {{".", "_"}}));
    std::ranges::for_each(body.at("namespace").get<std::vector<std::string>>(), RequireName);
    const Properties properties = NamespacePropertiesIn(body, "properties");
    if (catalog_.Namespaces().contains(space) || !catalog_.SetProperties(space, properties, {}, /*must_be_new=*/true))
      throw HttpError(409, "AlreadyExistsException", "Namespace already exists: " + space);
    return JsonReply({{"namespace", LevelsOf(space)}, {"properties", properties}});
  }

  Reply LoadNamespace(const RoutedRequest& request) {
    const std::string space = RequireNamespace(catalog_, SpaceIn(request.names[0]));
    return JsonReply({{"namespace", LevelsOf(space)}, {"properties", catalog_.PropertiesOf(space)}});
  }

  Reply HasNamespace(const RoutedRequest& request) {
    RequireNamespace(catalog_, SpaceIn(request.names[0]));
    return NoContent();
  }

  Reply DropNamespace(const RoutedRequest& request) {
    const std::string space = RequireNamespace(catalog_, SpaceIn(request.names[0]));
    const auto is_within = [&](const std::string& other) { return other.starts_with(space + "."); };
    if (std::ranges::any_of(catalog_.Namespaces(), is_within) || !catalog_.DropNamespace(space))
      throw HttpError(409, "NamespaceNotEmptyException", fmt::format("Namespace {} is not empty", space));
    return NoContent();
  }

  Reply UpdateNamespace(const RoutedRequest& request) {
    const Json body = request.Body();
    const Properties updates = NamespacePropertiesIn(body, "updates");
    const auto removals =
        OptionalMember<std::vector<std::string>>(body, "removals").value_or(std::vector<std::string>());
    const std::string space = RequireNamespace(catalog_, SpaceIn(request.names[0]));
    const Properties before = catalog_.PropertiesOf(space);
    Json answer = {{"updated", std::vector(std::from_range, updates | std::views::keys)},
                   {"removed", Json::array()},
                   {"missing", Json::array()}};
    for (const std::string& name : removals) {
      if (updates.contains(name))
        throw HttpError(422, "UnprocessableEntityException", fmt::format("{} is both set and removed", Excerpt(name)));
      answer[before.contains(name) ? "removed" : "missing"].push_back(name);
    }
    catalog_.SetProperties(space, updates, removals, /*must_be_new=*/false);
    return JsonReply(answer);
  }

  Reply List(NameKind kind, const RoutedRequest& request) {
    Json identifiers = Json::array();
    for (const TableName& name : catalog_.List(kind, RequireNamespace(catalog_, SpaceIn(request.names[0]))))
      identifiers.push_back({{"namespace", LevelsOf(name.space)}, {"name", name.table}});
    return JsonReply({{"identifiers", identifiers}});
  }

  Reply Has(NameKind kind, const RoutedRequest& request) {
    if (!Exists(catalog_, kind, NameIn(request))) throw NotFound(kind, NameIn(request));
    return NoContent();
  }

  Reply Rename(NameKind kind, const RoutedRequest& request) {
    const Json body = request.Body();
    const TableName from = NameOf(body.at("source"));
    const TableName to = NameOf(body.at("destination"));
    if (!Exists(catalog_, kind, from)) throw NotFound(kind, from);
    RequireName(to.table);
    RequireNamespace(catalog_, to.space);
    if (!catalog_.Rename(kind, from, to)) {
      if (!Exists(catalog_, kind, from)) throw NotFound(kind, from);
      throw HttpError(409, "AlreadyExistsException",
                      fmt::format("Cannot rename {} to {}. {} already exists", from.ToString(), to.ToString(),
                                  NounFor(catalog_.HasView(to) ? NameKind::kView : NameKind::kTable)));
    }
    if (kind == NameKind::kTable) NoteChange(to);
    return NoContent();
  }

  Reply CreateTable(const RoutedRequest& request) {
    const Json body = request.Body();
    const TableName name = RequireFree(catalog_, NameKind::kTable, {SpaceIn(request.names[0]), body.at("name")});
    const std::optional<std::string> location = OptionalMember<std::string>(body, "location");
    iceberg::TableMetadata table = Next(nullptr, UpdatesToCreate(body, location ? *location : UnusedLocation(name)));
    MakeFolders(table);
    if (OptionalMember<bool>(body, "stage-create").value_or(false))
      return TableReply({"", std::make_shared<const iceberg::TableMetadata>(std::move(table))});
    const std::optional<std::vector<TableVersion>> versions = TryCommit({{name, std::nullopt, std::move(table)}});
    if (!versions) throw TableExists(name);
    return TableReply(versions->front());
  }

  Reply RegisterTable(const RoutedRequest& request) {
    const Json body = request.Body();
    const TableName name{SpaceIn(request.names[0]), body.at("name")};
    const std::string location = body.at("metadata-location");
    const bool overwrites =
        OptionalMember<bool>(body, "overwrite").value_or(false) && Exists(catalog_, NameKind::kTable, name);
    if (!overwrites) RequireFree(catalog_, NameKind::kTable, name);
    const TableVersion version = ReadToRegister(location, warehouse_, "a table's",
                                                [&] { return catalog::ReadVersion(environment_.store, location); });
    RequireInWarehouse(*version.metadata, {}, warehouse_);
    if (!(overwrites ? catalog_.Repoint(name, Load(name), location) : catalog_.Register(name, location)))
      throw TableExists(name);
    NoteChange(name);
    return TableReply(version);
  }

  Reply LoadTable(const RoutedRequest& request) {
    constexpr Millis kCommitWaitMax = std::chrono::seconds(20);
    constexpr Millis kCreationWaitMax = std::chrono::seconds(2);
    const TableName name = NameIn(request);
    std::optional<TableVersion> version = catalog_.Load(name, std::nullopt);
    // meltrun's own readers take the uncommitted rows instead, and its upkeep needs none.
    if (writers_ != nullptr && TextProperty(request.call.headers, "user-agent") != net::kUserAgent) {
      const auto want = version ? live::Request::Want::kLoad : live::Request::Want::kCatchUp;
      if (DemandOfAll(*writers_, want, {environment_, name, version}, version ? kCommitWaitMax : kCreationWaitMax))
        version = catalog_.Load(name, version);
    }
    if (!version) throw NoSuchTable(name);
    return TableReply(*version);
  }

  Reply DropTable(const RoutedRequest& request) {
    const TableName name = NameIn(request);
    std::vector<std::string> files;
    if (absl::EqualsIgnoreCase(TextProperty(request.call.query, "purgeRequested"), "true")) {
      const table::Table table(environment_, name, Load(name));
      if (const std::optional<std::string> reason = table::WhyNotPurged(table, notify_)) {
        notify_(fmt::format("{} is dropped without its files: {}", name.ToString(), *reason));
      } else {
        files.assign_range(table::AllFilesOf(table));
      }
      std::erase_if(files, [&](const std::string& file) { return !IsInWarehouse(file, warehouse_); });
    }
    if (!catalog_.Drop(name)) throw NoSuchTable(name);
    environment_.store.DeleteAll(files);
    return NoContent();
  }

  Reply CommitTable(const RoutedRequest& request) {
    return TableReply(Commit({{NameIn(request), request.Body()}}).front());
  }

  Reply CommitTransaction(const RoutedRequest& request) {
    const Json body = request.Body();
    std::map<TableName, Json> changes;
    for (const Json& change : body.at("table-changes").get_ref<const Json::array_t&>()) {
      if (!changes.emplace(NameOf(change.at("identifier")), change).second)
        throw Error::Usage("a transaction may change a table only once");
    }
    Commit(changes);
    return NoContent();
  }

  Reply TakeMetrics(const RoutedRequest& request) {
    request.Body();
    return NoContent();
  }

 private:
  TableVersion Load(const TableName& name) {
    std::optional<TableVersion> version = catalog_.Load(name, std::nullopt);
    if (!version) throw NoSuchTable(name);
    return *std::move(version);
  }

  // A table that was dropped may have left its files in the usual place.
  std::string UnusedLocation(const TableName& name) {
    const std::string usual = catalog_.NewTableLocation(name);
    RequireInWarehouse(usual, warehouse_);
    return environment_.store.ListSome(usual, {.count = 1}).empty() ? usual : usual + "-" + RandomUuid().substr(0, 8);
  }

  iceberg::TableMetadata Next(const iceberg::TableMetadata* base, const Json& updates) const {
    iceberg::TableMetadata next = Updated(base, updates, environment_.clock.NowMs());
    RequireInWarehouse(next, base ? *base : iceberg::TableMetadata(), warehouse_);
    return next;
  }

  // Nothing after a conflict.
  std::optional<std::vector<TableVersion>> TryCommit(std::vector<catalog::TableUpdate> updates) {
    catalog::CommitResult result = catalog_.Commit(std::move(updates));
    if (result.outcome == catalog::Outcome::kUnknown) throw Error(result.reason, "", ErrorKind::kUncertain);
    if (result.outcome == catalog::Outcome::kConflict) return std::nullopt;
    return std::move(result.versions);
  }

  // If another commit lands first, the requirements decide whether this one can follow it.
  std::vector<TableVersion> Commit(const std::map<TableName, Json>& changes) {
    for (int attempt = 0; attempt < kCommitAttemptsMax; ++attempt) {
      std::vector<catalog::TableUpdate> updates;
      for (const auto& [name, change] : changes) {
        const std::optional<TableVersion> base = catalog_.Load(name, std::nullopt);
        const iceberg::TableMetadata* table = base ? base->metadata.get() : nullptr;
        const Json& requirements = change.at("requirements");
        if (!base && !std::ranges::contains(requirements, Json{{"type", "assert-create"}})) throw NoSuchTable(name);
        CheckRequirements(requirements, table);
        if (!base) RequireFree(catalog_, NameKind::kTable, name);
        if (base && changes.size() == 1 && change.at("updates") == Json::array()) return {*base};
        updates.push_back({name, base, Next(table, change.at("updates"))});
      }
      if (auto versions = TryCommit(std::move(updates))) {
        std::ranges::for_each(changes | std::views::keys, NoteChange);
        return *std::move(versions);
      }
    }
    throw CommitsKeptLanding();
  }

  Reply TableReply(const TableVersion& version) const {
    const Json rest = {
        {"metadata-location", version.metadata_location.empty() ? Json() : Json(version.metadata_location)},
        {"config", config_}};
    return {.body = fmt::format(R"({{"metadata":{},{})", SerializeMetadata(*version.metadata), rest.dump().substr(1))};
  }

  const table::Environment& environment_;
  catalog::SqlCatalog& catalog_;
  const std::string warehouse_;
  const Properties config_;
  live::WriterDirectory* const writers_;
  const std::function<void(const std::string&)> notify_;
};

Properties PublicPartOf(Properties storage) {
  std::erase_if(storage, [](const auto& property) {
    constexpr std::array kPublic = {"s3.endpoint", "s3.region", "client.region", "s3.path-style-access"};
    return !std::ranges::contains(kPublic, property.first) || property.second.contains('@');
  });
  if (storage.contains("s3.endpoint")) storage.emplace("s3.path-style-access", "true");
  if (storage.contains("s3.region")) storage.emplace("client.region", storage.at("s3.region"));
  return storage;
}

}  // namespace

std::vector<HttpRoute> CatalogRoutes(const table::Environment& environment, std::string warehouse,
                                     const Properties& storage, live::WriterDirectory* writers,
                                     std::function<void(const std::string&)> notify) {
  auto* sql = dynamic_cast<catalog::SqlCatalog*>(&environment.catalog);
  if (sql == nullptr) {
    return {{"GET", "/v1/config", Access::kRead, [](const RoutedRequest&) -> Reply {
               throw HttpError(406, "UnsupportedOperationException", "this meltrun uses a REST catalog itself",
                               "Attach to that one.");
             }}};
  }
  const auto views = std::make_shared<ViewServer>(environment, *sql, warehouse);
  const auto server = std::make_shared<RestServer>(environment, *sql, std::move(warehouse), PublicPartOf(storage),
                                                   writers, std::move(notify));
  std::vector<HttpRoute> routes;
  Json endpoints;
  const auto add = [&](const char* method, const std::string& path, Access access, const auto&... handler) {
    routes.push_back({method, "/v1" + path, access, std::bind_front(handler...)});
    endpoints.push_back(fmt::format("{} /v1/{{prefix}}{}", method, path));
  };
  using enum Access;
  const std::string space = "/namespaces/{namespace}";
  const std::string table = space + "/tables/{table}";
  const std::string view = space + "/views/{view}";
  add("GET", "/namespaces", kRead, &RestServer::ListNamespaces, server);
  add("POST", "/namespaces", kWrite, &RestServer::CreateNamespace, server);
  add("HEAD", space, kRead, &RestServer::HasNamespace, server);
  add("GET", space, kRead, &RestServer::LoadNamespace, server);
  add("DELETE", space, kWrite, &RestServer::DropNamespace, server);
  add("POST", space + "/properties", kWrite, &RestServer::UpdateNamespace, server);
  add("POST", space + "/register", kWrite, &RestServer::RegisterTable, server);
  add("GET", space + "/tables", kRead, &RestServer::List, server, NameKind::kTable);
  add("POST", space + "/tables", kWrite, &RestServer::CreateTable, server);
  add("HEAD", table, kRead, &RestServer::Has, server, NameKind::kTable);
  add("GET", table, kRead, &RestServer::LoadTable, server);
  add("POST", table, kWrite, &RestServer::CommitTable, server);
  add("DELETE", table, kWrite, &RestServer::DropTable, server);
  add("POST", table + "/metrics", kRead, &RestServer::TakeMetrics, server);
  add("POST", "/tables/rename", kWrite, &RestServer::Rename, server, NameKind::kTable);
  add("POST", "/transactions/commit", kWrite, &RestServer::CommitTransaction, server);
  add("POST", space + "/register-view", kWrite, &ViewServer::Register, views);
  add("GET", space + "/views", kRead, &RestServer::List, server, NameKind::kView);
  add("POST", space + "/views", kWrite, &ViewServer::Create, views);
  add("HEAD", view, kRead, &RestServer::Has, server, NameKind::kView);
  add("GET", view, kRead, &ViewServer::Load, views);
  add("POST", view, kWrite, &ViewServer::Commit, views);
  add("DELETE", view, kWrite, &ViewServer::Drop, views);
  add("POST", "/views/rename", kWrite, &RestServer::Rename, server, NameKind::kView);
  const Json config = {{"defaults", PublicPartOf(storage)}, {"overrides", Json::object()}, {"endpoints", endpoints}};
  routes.push_back({"GET", "/v1/config", kRead, [config](const RoutedRequest&) { return JsonReply(config); }});
  return routes;
}

}  // namespace meltrun::service
