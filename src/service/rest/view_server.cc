#include "service/rest/view_server.h"

#include "base/random.h"
#include "catalog/metadata_files.h"
#include "service/rest/updates.h"
#include "service/rest/validation.h"

namespace meltrun::service {
namespace {

net::Reply ViewReply(const catalog::StoredView& view) {
  return JsonReply({{"metadata-location", view.metadata_location}, {"metadata", ToJson(view.metadata)}});
}

}  // namespace

net::Reply ViewServer::Create(const RoutedRequest& request) {
  const Json body = request.Body();
  const catalog::TableName name = RequireFree(catalog_, NameKind::kView, {SpaceIn(request.names[0]), body.at("name")});
  const iceberg::ViewMetadata empty{.uuid = RandomUuid()};
  const std::string location =
      OptionalMember<std::string>(body, "location").value_or(catalog_.NewViewLocation(name, empty.uuid));
  const auto view = catalog_.CommitView(name, std::nullopt, Next(empty, UpdatesToCreateView(body, location)));
  if (!view) throw AlreadyExists(NameKind::kView, NameKind::kView, name);
  return ViewReply(*view);
}

net::Reply ViewServer::Register(const RoutedRequest& request) {
  const Json body = request.Body();
  const catalog::TableName name = RequireFree(catalog_, NameKind::kView, {SpaceIn(request.names[0]), body.at("name")});
  const std::string location = body.at("metadata-location");
  const catalog::StoredView view =
      ReadToRegister(location, warehouse_, "a view's", [&] { return catalog::ReadView(environment_.store, location); });
  RequireInWarehouse(view.metadata, {}, warehouse_);
  if (!catalog_.Register(NameKind::kView, name, location)) throw AlreadyExists(NameKind::kView, NameKind::kView, name);
  return ViewReply(view);
}

net::Reply ViewServer::Load(const RoutedRequest& request) { return ViewReply(Current(NameIn(request))); }

// If another commit lands first, the updates are applied again on top of it.
net::Reply ViewServer::Commit(const RoutedRequest& request) {
  const Json body = request.Body();
  const catalog::TableName name = NameIn(request);
  for (int attempt = 0; attempt < kCommitAttemptsMax; ++attempt) {
    const catalog::StoredView base = Current(name);
    CheckRequirements(OptionalMember<Json>(body, "requirements").value_or(Json::array()), base.metadata);
    iceberg::ViewMetadata next = Next(base.metadata, body.at("updates"));
    if (ToJson(next) == ToJson(base.metadata)) return ViewReply(base);
    if (const auto view = catalog_.CommitView(name, base, std::move(next))) return ViewReply(*view);
  }
  throw CommitsKeptLanding();
}

net::Reply ViewServer::Drop(const RoutedRequest& request) {
  if (!catalog_.DropView(NameIn(request))) throw NotFound(NameKind::kView, NameIn(request));
  return {204};
}

catalog::StoredView ViewServer::Current(const catalog::TableName& name) {
  std::optional<catalog::StoredView> view = catalog_.LoadView(name);
  if (!view) throw NotFound(NameKind::kView, name);
  return *std::move(view);
}

iceberg::ViewMetadata ViewServer::Next(const iceberg::ViewMetadata& base, const Json& updates) const try {
  iceberg::ViewMetadata next = Updated(base, updates, environment_.clock.NowMs());
  RequireInWarehouse(next, base, warehouse_);
  return next;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::kOvertaken) throw;
  // Java's clients then throw what their own checks of a view do.
  throw HttpError(400, "IllegalArgumentException", error.what(), error.hint());
}

}  // namespace meltrun::service
