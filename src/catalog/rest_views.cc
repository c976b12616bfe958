// RestCatalog's views, which a server need not have.
#include "catalog/rest_catalog.h"
#include "catalog/rest_requests.h"

namespace meltrun::catalog {
namespace {

// How servers that do not list their endpoints answer a request for one that they lack.
constexpr std::array kStatusesOfNoEndpoint = {404, 405, 406, 501};

StoredView ViewIn(const TableName& name, const Json& answer) {
  return At("view " + name.ToString(), [&] {
    return StoredView{answer.at("metadata-location"), iceberg::ViewMetadataFromJson(answer.at("metadata"))};
  });
}

}  // namespace

bool RestCatalog::OffersViews() { return client_.Offers("GET /v1/{prefix}/namespaces/{namespace}/views"); }

// A user who may read tables but not views must not be kept from the tables, so a denial also counts as no views.
std::vector<TableName> RestCatalog::ListViews(const std::optional<std::string>& space) {
  if (!OffersViews()) return {};
  const OnDenied ignore = [](const Error&) {};
  return NamesIn("views", space ? std::set{*space} : AllNamespaces(ignore), {std::from_range, kStatusesOfNoEndpoint},
                 ignore);
}

std::optional<StoredView> RestCatalog::LoadView(const TableName& name) {
  if (!OffersViews()) return std::nullopt;
  const net::HttpResponse response = client_.Send({"GET", PathOf(name, "views")});
  if (std::ranges::contains(kStatusesOfNoEndpoint, response.status)) return std::nullopt;
  return ViewIn(name, client_.Require("load the view " + name.ToString(), response));
}

std::optional<StoredView> RestCatalog::CommitView(const TableName& name, const std::optional<StoredView>& base,
                                                  iceberg::ViewMetadata next) {
  if (!OffersViews()) throw NoViews(name);
  const net::HttpResponse response =
      base ? client_.Send({"POST", PathOf(name, "views"), {}, CommitRequest(base->metadata, next)})
           : PostIn(name.space, "/views", CreateRequest(name, next));
  if (response.status == 409 || (base && response.status == 404)) return std::nullopt;
  if (std::ranges::contains(kStatusesOfNoEndpoint, response.status)) throw NoViews(name);
  const std::string action = (base ? "replace the view " : "create the view ") + name.ToString();
  if (response.is_transient() && !response.was_turned_away())
    throw client_.Failure(action, response, "See whether the catalog has the change now.").As(ErrorKind::kUncertain);
  return ViewIn(name, client_.Require(action, response));
}

bool RestCatalog::DropView(const TableName& name) {
  if (!OffersViews()) return false;
  const net::HttpResponse response = client_.Send({"DELETE", PathOf(name, "views")});
  if (!response.ok() && !std::ranges::contains(kStatusesOfNoEndpoint, response.status))
    throw client_.Failure("drop the view " + name.ToString(), response);
  return response.ok();
}

}  // namespace meltrun::catalog
