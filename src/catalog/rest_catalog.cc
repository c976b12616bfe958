#include "catalog/rest_catalog.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "catalog/metadata_files.h"
#include "catalog/rest_requests.h"

namespace meltrun::catalog {
namespace {

std::vector<std::string> Levels(const std::string& space) { return absl::StrSplit(space, '.'); }

Json IdentifierOf(const TableName& name) { return {{"namespace", Levels(name.space)}, {"name", name.table}}; }

std::string Dotted(const Json& levels) {
  return fmt::to_string(fmt::join(levels.get<std::vector<std::string>>(), "."));
}

}  // namespace

std::string RestCatalog::AsSent(const std::string& space) {
  const std::string separator = net::Unescaped(TextProperty(client_.properties(), "namespace-separator", "%1F"));
  return absl::StrReplaceAll(space, {{".", separator}});
}

std::string RestCatalog::PathOf(const std::string& space) { return "namespaces/" + net::Escaped(AsSent(space)); }

std::string RestCatalog::PathOf(const TableName& name, const std::string& collection) {
  return fmt::format("{}/{}/{}", PathOf(name.space), collection, net::Escaped(name.table));
}

std::vector<Json> RestCatalog::ListAll(const Listing& listing, const OnDenied& on_denied) {
  RestClient::Call call = listing.call;
  const std::string page_size = TextProperty(client_.properties(), "rest-page-size");
  if (!page_size.empty()) call.query["pageSize"] = page_size;
  std::vector<Json> items;
  std::string& token = call.query["pageToken"];  // An empty one asks for the first page.
  do {
    const net::HttpResponse response = client_.Send(call);
    if (token.empty() && std::ranges::contains(listing.statuses_of_none, response.status)) break;
    if (response.status == 403 && on_denied) {
      on_denied(client_.Failure(listing.action, response));
      break;
    }
    const Json page = client_.Require(listing.action, response);
    if (const Json* own = FindMember(page, listing.member)) items.insert(items.end(), own->begin(), own->end());
    const std::string next = OptionalMember<std::string>(page, "next-page-token").value_or("");
    token = next == token ? "" : next;
  } while (!token.empty());
  return items;
}

std::set<std::string> RestCatalog::AllNamespaces(const OnDenied& on_denied) {
  std::set<std::string> found;
  std::vector<Json> unvisited = ListAll({"list its tables", {"GET", "namespaces"}, "namespaces"}, on_denied);
  while (!unvisited.empty()) {
    const std::string space = Dotted(unvisited.back());
    unvisited.pop_back();
    if (!found.insert(space).second) continue;  // A server without nesting may ignore the parent.
    // The namespace may be gone by now, and a server without nesting may refuse the question.
    const Listing children{"list the namespaces in " + space,
                           {"GET", "namespaces", {{"parent", AsSent(space)}}},
                           "namespaces",
                           {400, 404, 406}};
    unvisited.append_range(ListAll(children, on_denied));
  }
  return found;
}

std::vector<TableName> RestCatalog::NamesIn(const std::string& collection, const std::set<std::string>& spaces,
                                            const std::vector<int>& statuses_of_none, const OnDenied& on_denied) {
  std::vector<TableName> names;
  for (const std::string& space : spaces) {
    const Listing listing{fmt::format("list the {} in {}", collection, space),
                          {"GET", PathOf(space) + "/" + collection},
                          "identifiers",
                          statuses_of_none};
    for (const Json& identifier : ListAll(listing, on_denied)) names.push_back({space, identifier.at("name")});
  }
  std::ranges::sort(names);
  return names;
}

std::vector<TableName> RestCatalog::ListTables(const std::optional<std::string>& space) {
  return NamesIn("tables", space ? std::set{*space} : AllNamespaces(nullptr), {404}, nullptr);
}

std::vector<TableName> RestCatalog::VisibleTables(const OnDenied& on_denied) {
  std::vector<TableName> names = NamesIn("tables", AllNamespaces(on_denied), {404}, on_denied);
  std::erase_if(names, IsInternal);
  return names;
}

std::optional<TableVersion> RestCatalog::Load(const TableName& name, const std::optional<TableVersion>& known) {
  const net::HttpResponse response = client_.Send({"GET", PathOf(name)});
  if (response.status == 404) return std::nullopt;
  const Json answer = client_.Require("load " + name.ToString(), response);
  TableVersion version = Accept(name, answer, known);
  if (version.metadata) PassOnGrants(name, answer, *version.metadata);  // `known` may have only a location.
  return version;
}

Catalog::Loader RestCatalog::Pin(bool lasts) {
  if (!lasts) return Catalog::Pin(lasts);
  const auto read = [this](const TableName& name) {
    const std::optional<TableVersion> version = Load(name, std::nullopt);
    if (!version) throw Error(fmt::format("table {} has been dropped", name.ToString()));
    return MetadataCopy::Of(version->metadata_location, SerializeMetadata(*version->metadata));
  };
  return LoaderOfCopies(VisibleTables([](const Error&) {}), read, Catalog::Pin(lasts));
}

TableVersion RestCatalog::Accept(const TableName& name, const Json& answer, const std::optional<TableVersion>& known) {
  return At("table " + name.ToString(), [&]() -> TableVersion {
    const std::string location = answer.at("metadata-location");
    if (known && known->metadata_location == location) return *known;
    return {location, std::make_shared<const iceberg::TableMetadata>(iceberg::MetadataFromJson(answer.at("metadata")))};
  });
}

void RestCatalog::PassOnGrants(const TableName& name, const Json& answer, const iceberg::TableMetadata& table) {
  const Properties shared = Overlaid(client_.properties(), PropertiesIn(answer, "config"));
  std::map<std::string, Properties> by_prefix;
  for (const Json& one : answer.value("storage-credentials", Json()))
    by_prefix[one.at("prefix")] = PropertiesIn(one, "config");

  // A prefix may be as wide as "s3" though its keys are for this table alone, so they are kept for its own folders.
  std::set<std::string> folders = {table.location + "/", table.DataFolder() + "/", table.MetadataFolder() + "/"};
  for (const auto& [prefix, own] : by_prefix) {
    if (!table.location.starts_with(prefix)) folders.insert(prefix);
  }
  for (const std::string& folder : folders) {
    storage::Grant grant{shared, [this, name] { Load(name, std::nullopt); }};
    for (const auto& [prefix, own] : by_prefix) {
      if (folder.starts_with(prefix)) grant.properties = Overlaid(shared, own);
    }
    s3_.SetGrant(folder, std::move(grant));
  }
  s3_.SetGrant("", {client_.properties()});
}

void RestCatalog::CreateNamespace(const std::string& space) {
  if (client_.Send({"GET", PathOf(space)}).ok()) return;
  if (space.contains('.')) CreateNamespace(space.substr(0, space.rfind('.')));
  const net::HttpResponse response =
      client_.Send({"POST", "namespaces", {}, {{"namespace", Levels(space)}, {"properties", Json::object()}}});
  // Some servers answer with status 500 if another client has just created it.
  if (!response.ok() && response.status != 409 && !client_.Send({"GET", PathOf(space)}).ok())
    throw client_.Failure("create the namespace " + space, response);
}

net::HttpResponse RestCatalog::PostIn(const std::string& space, const std::string& route, const Json& body) {
  CreateNamespace(space);
  return client_.Send({"POST", PathOf(space) + route, {}, body});
}

bool RestCatalog::CanCommitTogether() {
  return !lacks_transactions_ && client_.Offers("POST /v1/{prefix}/transactions/commit");
}

net::HttpResponse RestCatalog::Post(const std::vector<TableUpdate>& updates) {
  Json changes = Json::array();
  for (const auto& [name, base, next] : updates) {
    Invariant(base || updates.size() == 1);
    if (!base) return PostIn(name.space, "/tables", CreateRequest(name, next));
    Json& change = changes.emplace_back(CommitRequest(*base->metadata, next));
    if (updates.size() == 1) return client_.Send({"POST", PathOf(name), {}, change});
    change["identifier"] = IdentifierOf(name);
  }
  return client_.Send({"POST", "transactions/commit", {}, {{"table-changes", changes}}});
}

CommitResult RestCatalog::Commit(std::vector<TableUpdate> updates) {
  const net::HttpResponse response = Post(updates);
  const TableUpdate& first = updates.at(0);
  const bool is_transaction = updates.size() > 1;
  // If it is a table that was not found, committing them one by one says which.
  if (is_transaction && std::ranges::contains(std::array{404, 405, 406, 501}, response.status)) {
    lacks_transactions_ = true;
    return {Outcome::kConflict};
  }
  const std::string action = fmt::format("{} {}{}", first.base ? "commit to" : "create", first.name.ToString(),
                                         is_transaction ? " and others" : "");
  const bool conflicts = response.status == 409;
  if (response.was_turned_away() || (!response.ok() && !conflicts && !response.is_transient()))
    throw client_.Failure(action, response);
  try {
    if (conflicts) return AfterConflict(updates);
    if (is_transaction && response.ok()) return Reloaded(updates);
    return {Outcome::kCommitted, {Accept(first.name, client_.Require(action, response), std::nullopt)}};
  } catch (const Error& error) {
    return {.outcome = Outcome::kUnknown, .reason = error.what()};
  }
}

CommitResult RestCatalog::Reloaded(const std::vector<TableUpdate>& updates) {
  CommitResult result{Outcome::kCommitted, std::vector<TableVersion>(updates.size())};
  ForEachWaiting(updates.size(), [&](size_t i) {
    const std::optional<TableVersion> now = Load(updates[i].name, updates[i].base);
    if (!now) throw Error(fmt::format("table {} was dropped while in use", updates[i].name.ToString()));
    result.versions[i] = *now;
  });
  return result;
}

// A proxy may have sent the commit twice, and the second then conflicts with the first.
CommitResult RestCatalog::AfterConflict(const std::vector<TableUpdate>& updates) {
  for (const auto& [name, base, next] : updates) {
    const iceberg::Snapshot* snapshot = next.current_snapshot();
    if (!base || snapshot == nullptr || base->metadata->snapshots.contains(snapshot->id)) continue;
    const std::optional<TableVersion> now = Load(name, base);
    if (!now || !now->metadata->snapshots.contains(snapshot->id)) break;
    return Reloaded(updates);
  }
  return {Outcome::kConflict};
}

bool RestCatalog::Register(const TableName& name, const std::string& metadata_location) {
  const net::HttpResponse response =
      PostIn(name.space, "/register", {{"name", name.table}, {"metadata-location", metadata_location}});
  if (!response.ok() && response.status != 409) throw client_.Failure("register " + name.ToString(), response);
  return response.ok();
}

bool RestCatalog::Rename(const TableName& from, const TableName& to) {
  CreateNamespace(to.space);
  const net::HttpResponse response =
      client_.Send({"POST", "tables/rename", {}, {{"source", IdentifierOf(from)}, {"destination", IdentifierOf(to)}}});
  if (!response.ok() && response.status != 404 && response.status != 409)
    throw client_.Failure("rename " + from.ToString(), response);
  return response.ok();
}

bool RestCatalog::Drop(const TableName& name) {
  const net::HttpResponse response = client_.Send({"DELETE", PathOf(name), {{"purgeRequested", "false"}}});
  if (!response.ok() && response.status != 404) throw client_.Failure("drop " + name.ToString(), response);
  return response.ok();
}

}  // namespace meltrun::catalog
