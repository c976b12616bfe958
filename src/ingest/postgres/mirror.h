#pragma once

#include "ingest/postgres/follower.h"

namespace meltrun::ingest::postgres {

// A pipeline from PostgreSQL. It lasts across the attempts of its Runner.
class Mirror {
 public:
  struct Options {
    Address address;            // Where it lacks a name, the tables' counts, or else one made up.
    std::string warehouse;      // Keeps apart the made-up names of two warehouses' pipelines.
    std::vector<Scope> scopes;  // One for each route.
    std::function<void(const std::string&)> notify;
  };

  Mirror(const table::Environment& environment, Options options)
      : environment_(environment), options_(std::move(options)) {}

  // Nothing before the first run.
  const std::optional<Address>& address() const { return address_; }

  // Publishes and copies what is needed, and then follows the slot. False if it is to start again.
  bool Run(Router& router, bool follows, const PipelineOptions& options, Report& report);
  // What it would write. It changes nothing.
  Surveyor::Pairings Preview(const Router& router);

 private:
  class Attempt;

  Address AddressFor(const Router& router, const Database& database) const;
  Surveyor NewSurveyor(const Router& router, Database& database, Publication& publication,
                       const std::string& system_id);
  void NotifyOnce(const std::string& message);

  const table::Environment& environment_;
  const Options options_;
  std::optional<Address> address_;
  Doubts doubts_;
  std::optional<Lsn> good_until_;  // Of the last doubt, for the next attempt only.
  RestrictedTables restricted_;
  std::set<std::string> told_;
};

}  // namespace meltrun::ingest::postgres
