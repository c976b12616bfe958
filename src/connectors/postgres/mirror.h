#pragma once

#include "connectors/postgres/mirrored_table.h"
#include "pipeline/connector.h"

namespace meltrun::ingest::postgres {

// The settings of a pipeline from PostgreSQL, and what it remembers from one attempt to the next.
class Mirror {
 public:
  struct Options {
    Address address;            // Where it has no slot or publication, the stored one is used, or else one is made up.
    std::string warehouse;      // Keeps apart the made-up names of two warehouses' pipelines.
    std::vector<Scope> scopes;  // One for each route.
    std::function<void(const std::string&)> notify;
  };
  // The tables that the next attempt is to copy again.
  struct Recopies {
    std::map<catalog::TableName, NeedsRecopy> tables;
    // The next attempt first commits the stream up to here, if that is set. See NeedsRecopy::good_until.
    std::optional<Lsn> good_until;
    std::set<catalog::TableName> had_one_for_filter;  // See NeedsRecopy::is_due_to_filter.
  };

  explicit Mirror(Options options) : options_(std::move(options)) {}

  const Options& options() const { return options_; }
  const std::string& url() const { return options_.address.url; }
  Recopies& recopies() { return recopies_; }
  const RestrictedTables& restricted() const { return restricted_; }

  // Chooses the names of the slot and the publication. The result has no secrets, and `address` returns it from then
  // on.
  const Address& ChooseAddress(const DestinationSet& destinations, const Database& database);
  const std::optional<Address>& address() const { return address_; }
  // `system_id` identifies the server that `database` is connected to.
  Surveyor NewSurveyor(const DestinationSet& destinations, Database& database, Publication& publication,
                       const std::string& system_id);
  // The tables that a run would write. It changes nothing.
  Connector::Previews Preview(DestinationSet& destinations);

  void Notify(const std::string& message) const { options_.notify(message); }
  // The same, unless the user has had this message before.
  void NotifyOnce(const std::string& message);

 private:
  const Options options_;
  std::optional<Address> address_;
  Recopies recopies_;
  RestrictedTables restricted_;
  std::set<std::string> told_;
};

// The address that a pipeline's state holds. Nothing for another kind of source.
std::optional<Address> StoredAddressIn(const PipelineState& state);
// Opens a replication connection to the server that `plain` is connected to. Throws, saying what to do, if the server's
// settings or the user's rights do not allow one.
Database OpenReplication(const std::string& url, Database& plain);
// One of the pipeline's open tables. Null if it has not opened such a table, or if that does not exist.
const table::Table* ExistingTable(const DestinationSet& destinations, const catalog::TableName& name);

}  // namespace meltrun::ingest::postgres
