#pragma once

#include "connectors/postgres/mirrored_table.h"
#include "connectors/postgres/survey.h"
#include "pipeline/connector.h"

namespace meltrun::ingest::postgres {

// The settings of a pipeline from PostgreSQL, and what it remembers from one attempt to the next.
class Mirror {
 public:
  struct Options {
    Address address;            // Where it has no slot or publication, the stored one is used, or else one is made up.
    std::string warehouse;      // Keeps apart the made-up names of two warehouses' pipelines.
    std::vector<Scope> scopes;  // One for each route.
    mirror::Settings settings;
    std::optional<int64_t> slot_limit_bytes;
  };
  // What an attempt that has ended early leaves for the next.
  struct Leftovers {
    std::map<catalog::TableName, NeedsRecopy> recopies;
    // The commit of a transaction with a value that does not fit. The transactions before it are committed first.
    std::optional<Lsn> pause;
    // The tables that have been copied again for their filters, once and twice. See NeedsRecopy::is_due_to_filter.
    std::set<catalog::TableName> had_one_for_filter;
    std::set<catalog::TableName> need_full_identity;
  };

  explicit Mirror(Options options) : options_(std::move(options)) {}

  const Options& options() const { return options_; }
  const std::string& url() const { return options_.address.url; }
  Leftovers& leftovers() { return leftovers_; }
  mirror::History& history() { return history_; }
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
  // Tells the user if the slot keeps much of the log, and again whenever that has grown by a tenth of the limit.
  void WarnOfRetainedLog(Database& database, const std::string& slot);

  void Notify(const std::string& message) const { options_.settings.notify(message); }
  // The same, unless the user has had this message before.
  void NotifyOnce(const std::string& message);

 private:
  const Options options_;
  std::optional<Address> address_;
  Leftovers leftovers_;
  mirror::History history_;
  RestrictedTables restricted_;
  int64_t warned_bytes_ = 0;
};

// The address that a pipeline's state holds. Nothing for another kind of source.
std::optional<Address> StoredAddressIn(const PipelineState& state);
// Opens a replication connection to the server that `plain` is connected to. Throws, saying what to do, if the server's
// settings or the user's rights do not allow one.
Database OpenReplication(Database& plain);
// One of the pipeline's open tables. Null if it has not opened such a table, or if that does not exist.
const table::Table* ExistingTable(const DestinationSet& destinations, const catalog::TableName& name);

}  // namespace meltrun::ingest::postgres
