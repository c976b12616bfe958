#include "sql/postgres/session_state.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <duckdb/transaction/meta_transaction.hpp>

#include "base/text.h"
#include "pgwire/lexer.h"
#include "pgwire/sql_error.h"

namespace meltrun::sql::postgres {
namespace {

// The seconds east of Greenwich of a zone that is only an offset. A plain number counts hours east. The forms "+02:00"
// and "GMT+2" are POSIX's, and count west, where DuckDB would count east.
std::optional<int> FixedOffsetOf(const std::string& zone) {
  static const RE2 kHours(R"(([+-]?\d\d?(?:\.\d+)?))");
  static const RE2 kPosix(R"((?i:gmt|utc)?([+-]?)(\d\d?)(?::(\d\d))?)");
  if (double hours = 0; RE2::FullMatch(zone, kHours, &hours)) return static_cast<int>(std::lround(hours * 60)) * 60;
  std::string sign;
  int hours = 0;
  std::optional<int> minutes;
  if (!RE2::FullMatch(zone, kPosix, &sign, &hours, &minutes)) return std::nullopt;
  return (sign == "-" ? 60 : -60) * (hours * 60 + minutes.value_or(0));
}

}  // namespace

SessionState& SessionState::Of(duckdb::ClientContext& context) {
  return *context.registered_state->GetOrCreate<SessionState>("meltrun_postgres");
}

void SessionState::Start(duckdb::Connection& connection, const pgwire::Query& query) {
  settings_ = pgwire::Settings(query.settings);
  transaction_start_us_ = query.transaction_start_us;
  const std::string zone = settings_.Get(pgwire::kTimeZone);
  if (zone == "UTC") return;
  const std::optional<int> offset = FixedOffsetOf(zone);
  const std::string name = offset ? fmt::format("GMT{}{:02}:{:02}", *offset < 0 ? '-' : '+', std::abs(*offset) / 3600,
                                                std::abs(*offset) / 60 % 60)
                                  : zone;
  if (connection.Query("SET SESSION TimeZone = " + pgwire::QuotedString(name))->HasError())
    throw pgwire::SqlError(pgwire::state::kInvalidParameterValue,
                           fmt::format(R"(invalid value for parameter "TimeZone": "{}")", Excerpt(zone)),
                           "Write it like Europe/Paris or UTC.");
  duckdb::Value known_name;
  connection.context->TryGetCurrentSetting(pgwire::kTimeZone, known_name);
  // On a machine without the zones' files, times are shown in UTC, and are still the right instants.
  if (offset || !absl::LoadTimeZone(known_name.ToString(), &zone_)) zone_ = absl::FixedTimeZone(offset.value_or(0));
}

pgwire::Settings SessionState::settings() const {
  const std::scoped_lock lock(mutex_);
  return settings_;
}

void SessionState::Change(const std::string& name, const std::string& value) {
  const std::scoped_lock lock(mutex_);
  settings_.Set(name, value);
  changes_[name] = value;
}

Properties SessionState::TakeChanges() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(changes_, {});
}

const Relations& SessionState::relations(duckdb::ClientContext& context) {
  return relations_.Get([&] { return Relations(DatabaseOf(context), settings()); });
}

void SessionState::TransactionBegin(duckdb::MetaTransaction& transaction, duckdb::ClientContext&) {
  if (transaction_start_us_ != 0) transaction.start_timestamp = duckdb::timestamp_t(transaction_start_us_);
}

}  // namespace meltrun::sql::postgres
