#pragma once

#include <atomic>
#include <set>

#include "catalog/catalog.h"
#include "catalog/rest_client.h"
#include "storage/s3_client.h"

namespace meltrun::catalog {

// A server of Iceberg's REST protocol. What it grants for a table's files is passed on to `s3`.
class RestCatalog final : public Catalog {
 public:
  RestCatalog(Properties properties, storage::S3Client& s3, Clock& clock)
      : client_(std::move(properties), clock), s3_(s3) {}

  std::vector<TableName> ListTables(const std::optional<std::string>& space) override;
  std::vector<TableName> VisibleTables(const std::function<void(const Error&)>& on_denied) override;
  std::optional<TableVersion> Load(const TableName& name, const std::optional<TableVersion>& known) override;
  // The protocol loads one table at a time, so a loader that `lasts` has each as it was during this call.
  Loader Pin(bool lasts) override;
  std::string NewTableLocation(const TableName&) override { return ""; }
  bool CanCommitTogether() override;
  // A table is created alone.
  CommitResult Commit(std::vector<TableUpdate> updates) override;
  bool Register(const TableName& name, const std::string& metadata_location) override;
  bool Drop(const TableName& name) override;

 private:
  using OnDenied = std::function<void(const Error&)>;  // If it is null, a listing that is denied throws.
  struct Listing {
    std::string action;  // For an error.
    RestClient::Call call;
    const char* member;
    std::vector<int> statuses_of_none;  // Answers that mean that there is nothing to list.
  };

  std::string AsSent(const std::string& space);
  std::string PathOf(const std::string& space);
  std::string PathOf(const TableName& name);
  std::vector<Json> ListAll(const Listing& listing, const OnDenied& on_denied);
  std::set<std::string> AllNamespaces(const OnDenied& on_denied);
  std::vector<TableName> TablesIn(const std::set<std::string>& spaces, const OnDenied& on_denied);
  void CreateNamespace(const std::string& space);
  net::Response PostIn(const std::string& space, const std::string& route, const Json& body);
  net::Response Post(const std::vector<TableUpdate>& updates);
  CommitResult Reloaded(const std::vector<TableUpdate>& updates);
  CommitResult AfterConflict(const std::vector<TableUpdate>& updates);
  TableVersion Accept(const TableName& name, const Json& answer, const std::optional<TableVersion>& known);
  void PassOnGrants(const TableName& name, const Json& answer, const iceberg::TableMetadata& table);

  RestClient client_;
  storage::S3Client& s3_;
  std::atomic<bool> lacks_transactions_ = false;
};

}  // namespace meltrun::catalog
