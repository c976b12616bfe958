#include "connectors/postgres/mirror.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/hash.h"
#include "connectors/postgres/numbers.h"
#include "connectors/postgres/retained_log.h"
#include "connectors/postgres/upgrade.h"

namespace meltrun::ingest::postgres {

std::optional<Address> StoredAddressIn(const PipelineState& state) {
  if (state.source_kind != "postgres") return std::nullopt;
  Address address{state.source.at("url"), state.source.at("slot"), state.source.at("publication")};
  // The slot's name is shown in statements that users may run.
  if (address.slot.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
    throw Error("a table property meltrun.pipeline.* is wrong", "No slot can have the name that it holds.");
  return address;
}

Database OpenReplication(Database& plain) try {
  // A copy must know its server process, and have a transaction of its own choice.
  if (plain.is_pooled())
    throw Error(
        "the source's address is that of a connection pooler, such as PgBouncer, through which it cannot be mirrored",
        "Use the address of the PostgreSQL server itself.");
  plain.RequireLogicalLog();
  plain.RequireNotAwaited();
  return Database(plain.server(), Database::Kind::kReplication);
} catch (const Error& error) {
  if (!error.hint().empty() || error.kind() != ErrorKind::kFailed) throw;
  throw Error(error.what(),
              fmt::format("Run ALTER ROLE {0} REPLICATION; or on Amazon RDS, GRANT rds_replication TO {0};",
                          QuotedName(plain.user())));
}

const table::Table* ExistingTable(const DestinationSet& destinations, const catalog::TableName& name) {
  Destination* destination = destinations.Find(name);
  return destination != nullptr && destination->table().exists() ? &destination->table() : nullptr;
}

Connector::Previews Mirror::Preview(DestinationSet& destinations) {
  Database database({url()});
  Database replication = OpenReplication(database);
  Publication publication(database, ChooseAddress(destinations, database), /*may_change=*/false);
  Surveyor surveyor = NewSurveyor(destinations, database, publication, LogHistory(replication).system_id());
  Connector::Previews previews;
  for (auto& [name, mapping] : surveyor.Survey(/*allows_faults=*/false, /*follows=*/false).mappings) {
    if (const table::Table* table = ExistingTable(destinations, name))
      KeepNumberTypes(mapping, SourceRowOf(table->metadata()), NumbersStoredAsText(*table, mapping));
    previews.emplace_back(&destinations.Open(mapping.route, name),
                          mapping.OutputFor(options_.scopes[mapping.route].transforms));
  }
  return previews;
}

Surveyor Mirror::NewSurveyor(const DestinationSet& destinations, Database& database, Publication& publication,
                             const std::string& system_id) {
  // Oids mean nothing in another server. A mirrored table's own shape also has the name that it had.
  const auto is_of_this_server = [&](const std::string& key) { return key.starts_with(StreamOf(system_id, "")); };
  RestrictedTables mirrored;
  for (const auto& destination : destinations.all()) {
    if (!PipelineState::In(destination->table(), destinations.pipeline()) ||
        std::ranges::none_of(destination->positions().latest() | std::views::keys, is_of_this_server))
      continue;
    const Properties& properties = destination->table().metadata().properties;
    if (const std::optional<MirrorNotes> notes = MirrorNotes::In(properties))
      restricted_.insert_range(notes->restricted);
    if (const std::optional<TableDefinition> definition = TableDefinition::In(properties))
      mirrored[definition->oid] = {definition->schema, definition->name};
  }
  restricted_.merge(mirrored);
  const auto columns_of = [&destinations](const catalog::TableName& name, const TableDefinition& source) {
    const table::Table* table = ExistingTable(destinations, name);
    if (table == nullptr) return iceberg::Type::Struct({});
    iceberg::Type row = SourceRowOf(table->metadata());
    const auto is_known = [&](const TableDefinition::Column& column) { return row.Child(column.name) != nullptr; };
    if (std::ranges::all_of(source.columns, is_known)) return row;  // This spares parsing the definition.
    return WithNewNames(
        row, RenamesBetween(TableDefinition::In(table->metadata().properties).value_or(TableDefinition()), source));
  };
  const auto renames_of = [&destinations](const catalog::TableName& name, const TableDefinition& source) {
    const table::Table* table = ExistingTable(destinations, name);
    const auto before = table != nullptr ? TableDefinition::In(table->metadata().properties) : std::nullopt;
    return before ? RenamesBetween(*before, source) : table::Renames();
  };
  const auto is_mirror_of = [&destinations](const catalog::TableName& name, Oid oid) {
    const table::Table* table = ExistingTable(destinations, name);
    return table != nullptr && TableDefinition::In(table->metadata().properties).value_or(TableDefinition()).oid == oid;
  };
  return {database,
          publication,
          options_.scopes,
          {!destinations.state(), restricted_, columns_of, is_mirror_of, renames_of, leftovers_.need_full_identity},
          std::bind_front(&Mirror::NotifyOnce, this)};
}

const Address& Mirror::ChooseAddress(const DestinationSet& destinations, const Database& database) {
  const Address& given = options_.address;
  const Address stored = destinations.state().and_then(StoredAddressIn).value_or(Address());
  std::string words = absl::AsciiStrToLower(destinations.pipeline().substr(0, 30));
  std::ranges::replace_if(words, [](char c) { return !absl::ascii_isalnum(c); }, ' ');
  const std::string made_up =
      fmt::format("meltrun_{}_{:08x}", absl::StrJoin(absl::StrSplit(words, ' ', absl::SkipEmpty()), "_"),
                  Crc32(fmt::format("{}\n{}\n{}", options_.warehouse, database.name(), destinations.pipeline())));
  Address address{net::WithoutSecrets(given.url), given.slot, given.publication};
  if (address.slot.empty()) address.slot = stored.slot.empty() ? made_up : stored.slot;
  if (address.publication.empty())
    address.publication = address.slot == stored.slot ? stored.publication : address.slot;
  return address_.emplace(address);
}

void Mirror::NotifyOnce(const std::string& message) {
  if (history_.told.insert(message).second) Notify(message);
}

void Mirror::WarnOfRetainedLog(Database& database, const std::string& slot) {
  const std::optional<RetainedLog> log = RetainedLog::Of(database, slot, options_.slot_limit_bytes);
  const std::optional<std::string> warning = log ? log->Warning(slot) : std::nullopt;
  if (!log || !warning) warned_bytes_ = 0;
  if (!log || !warning || log->bytes < warned_bytes_ + log->limit_bytes / 10) return;
  warned_bytes_ = log->bytes;
  Notify(*warning);
}

}  // namespace meltrun::ingest::postgres
