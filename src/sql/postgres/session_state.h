#pragma once

#include <absl/time/time.h>

#include <duckdb.hpp>
#include <duckdb/main/client_context_state.hpp>

#include "base/once.h"
#include "pgwire/settings.h"
#include "sql/postgres/relations.h"

namespace meltrun::sql::postgres {

// What a statement's functions know of the client's session. A connection that is not a client's has the defaults.
class SessionState final : public duckdb::ClientContextState {
 public:
  static SessionState& Of(duckdb::ClientContext& context);

  // Takes the settings of `query`. Throws an SqlError if its time zone is unknown.
  void Start(duckdb::Connection& connection, const pgwire::Query& query);

  pgwire::Settings settings() const;
  // For set_config(). The session's later statements get the new value.
  void Change(const std::string& name, const std::string& value);
  Properties TakeChanges();

  absl::TimeZone zone() const { return zone_; }
  // The tables and views, listed at the statement's first need.
  const Relations& relations(duckdb::ClientContext& context);
  void ForgetRelations() { relations_.Release(); }

  // Makes now() the start of the client's transaction.
  void TransactionBegin(duckdb::MetaTransaction& transaction, duckdb::ClientContext& context) override;
  void QueryEnd() override { ForgetRelations(); }
  using ClientContextState::QueryEnd;

 private:
  mutable std::mutex mutex_;
  pgwire::Settings settings_;
  Properties changes_;
  absl::TimeZone zone_;
  int64_t transaction_start_us_ = 0;
  Once<Relations> relations_;
};

}  // namespace meltrun::sql::postgres
