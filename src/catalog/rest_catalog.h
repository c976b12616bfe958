#pragma once

#include <atomic>

#include "catalog/catalog.h"
#include "catalog/rest_client.h"
#include "storage/s3_client.h"

namespace meltrun::catalog {

// A catalog on a server that speaks Iceberg's REST protocol. The credentials that the server hands out for a table's
// files are passed on to `s3`.
class RestCatalog final : public Catalog {
 public:
  RestCatalog(Properties properties, storage::S3Client& s3, Clock& clock, RestClient::Transport transport = nullptr)
      : client_(std::move(properties), clock, std::move(transport)), s3_(s3) {}

  std::set<std::string> Namespaces() override { return AllNamespaces(nullptr); }
  std::vector<TableName> ListTables(const std::optional<std::string>& space) override;
  std::vector<TableName> VisibleTables(const std::function<void(const Error&)>& on_denied) override;
  std::optional<TableVersion> Load(const TableName& name, const std::optional<TableVersion>& known) override;
  // The protocol loads one table at a time, so with `lasts` each table is as it was at some point during this call.
  Loader Pin(bool lasts) override;
  std::string NewTableLocation(const TableName&) override { return ""; }
  bool CanCommitTogether() override;
  // An update that creates a table must be the only one.
  CommitResult Commit(std::vector<TableUpdate> updates) override;
  bool Register(const TableName& name, const std::string& metadata_location) override;
  bool Rename(const TableName& from, const TableName& to) override;
  bool Drop(const TableName& name) override;

  // The result leaves out the views that this user may not list.
  std::vector<TableName> ListViews(const std::optional<std::string>& space) override;
  std::optional<StoredView> LoadView(const TableName& name) override;
  // The server applies a replacement to whatever version the view has by then.
  std::optional<StoredView> CommitView(const TableName& name, const std::optional<StoredView>& base,
                                       iceberg::ViewMetadata next) override;
  bool DropView(const TableName& name) override;

 private:
  using OnDenied = std::function<void(const Error&)>;  // If null, a listing that is denied throws.
  // A request for a list that may come in pages.
  struct Listing {
    std::string action;  // What an error says could not be done.
    RestClient::Call call;
    const char* member;                 // The member of each page that holds its items.
    std::vector<int> statuses_of_none;  // HTTP statuses that mean an empty list.
  };

  // The namespace with the server's separator between its levels.
  std::string AsSent(const std::string& space);
  std::string PathOf(const std::string& space);
  // `collection` is "tables" or "views", here and below.
  std::string PathOf(const TableName& name, const std::string& collection = "tables");
  std::vector<Json> ListAll(const Listing& listing, const OnDenied& on_denied);
  std::set<std::string> AllNamespaces(const OnDenied& on_denied);
  std::vector<TableName> NamesIn(const std::string& collection, const std::set<std::string>& spaces,
                                 const std::vector<int>& statuses_of_none, const OnDenied& on_denied);
  bool OffersViews();
  void CreateNamespace(const std::string& space);
  // Creates the namespace if need be, and posts `body` to `route` below it.
  net::HttpResponse PostIn(const std::string& space, const std::string& route, const Json& body);
  net::HttpResponse Post(const std::vector<TableUpdate>& updates);
  // The result of a commit that has landed, with its tables loaded again.
  CommitResult Reloaded(const std::vector<TableUpdate>& updates);
  // The result of a commit that the server has called a conflict, though it may have landed.
  CommitResult AfterConflict(const std::vector<TableUpdate>& updates);
  // The version in the server's answer, or `known` if that is the same.
  TableVersion Accept(const TableName& name, const Json& answer, const std::optional<TableVersion>& known);
  void PassOnGrants(const TableName& name, const Json& answer, const iceberg::TableMetadata& table);

  RestClient client_;
  storage::S3Client& s3_;
  std::atomic<bool> lacks_transactions_ = false;
};

}  // namespace meltrun::catalog
