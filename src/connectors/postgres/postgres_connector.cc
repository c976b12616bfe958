#include "connectors/postgres/postgres_connector.h"

#include <re2/re2.h>

#include "connectors/postgres/replication_feed.h"
#include "connectors/postgres/retained_log.h"
#include "connectors/postgres/setup_script.h"
#include "decode/columns.h"
#include "net/http.h"

namespace meltrun::ingest::postgres {
namespace {

class PostgresConnector final : public Connector {
 public:
  explicit PostgresConnector(Mirror::Options options) : mirror_(std::move(options)) {}

  std::unique_ptr<Feed> Open(FeedContext& context) override {
    return std::make_unique<ReplicationFeed>(mirror_, context);
  }
  Previews Preview(FeedContext& context) override { return mirror_.Preview(context.destinations); }
  std::string SetupScript(FeedContext& context) override {
    Database database({mirror_.url()});
    return SetupScriptFor(database, mirror_.ChooseAddress(context.destinations, database), mirror_.options().scopes);
  }

  // The slot keeps the most log when nothing reads it.
  void WhileIdle(const DestinationSet& destinations) override try {
    const std::optional<Address> stored = destinations.state().and_then(StoredAddressIn);
    if (!stored || std::chrono::steady_clock::now() < look_due_) return;
    look_due_ = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    Database database({mirror_.url()});
    mirror_.WarnOfRetainedLog(database, stored->slot);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a source that is down writes no log.
  }

  // The slot lets only one process read at a time.
  bool allows_several_processes() const override { return true; }
  std::string address() const override { return net::Redacted(mirror_.url()); }

  void Describe(PipelineState& state) const override {
    const std::optional<Address>& address = mirror_.address();
    if (!address) return;
    state.source_kind = "postgres";
    state.source = {{"url", address->url}, {"slot", address->slot}, {"publication", address->publication}};
    if (const std::optional<int64_t> limit = mirror_.options().slot_limit_bytes) state.source["slot-limit"] = *limit;
  }

  void AddLag(const StoredPipeline& pipeline, Json& status) const override {
    const std::optional<Address> stored = StoredAddressIn(pipeline.state());
    if (!stored) return;
    std::optional<WalPosition> least;
    for (const auto& [key, position] : pipeline.AllPositions(/*includes_held=*/false)) {
      if (IsStream(key) && (!least || position.at("offset") < least->lsn)) least = WalPosition::At(position);
    }
    Json& facts = status["slot"] = {
        {"name", stored->slot}, {"state", nullptr},          {"lsn", least ? Json(FormatLsn(least->lsn)) : Json()},
        {"lag_bytes", nullptr}, {"retained_bytes", nullptr}, {"limit_bytes", nullptr},
        {"warning", nullptr}};
    Database database({mirror_.url()});
    const std::optional<Slot> slot = database.FindSlot(stored->slot);
    const WalPosition now = database.Now();
    facts["state"] = !slot ? "missing" : slot->is_lost ? "lost" : slot->is_active ? "active" : "idle";
    if (slot && slot->is_lost)
      facts["warning"] = "the server has given the slot up. To copy the tables again: meltrun pipeline resnapshot";
    if (least) facts["lag_bytes"] = now.IsWellPast(*least) ? now.lsn - least->lsn : 0;
    if (const auto log =
            RetainedLog::Of(database, stored->slot, OptionalMember<int64_t>(pipeline.state().source, "slot-limit")))
      facts.update(
          {{"retained_bytes", log->bytes}, {"limit_bytes", log->limit_bytes}, {"warning", log->Warning(stored->slot)}});
  }

  // A slot that is forgotten would fill the server's disk, so the server must answer before the tables forget it.
  void Drop(StoredPipeline& pipeline, bool is_forced) const override {
    const Address& address = mirror_.options().address;
    const std::string by_hand = fmt::format("SELECT pg_drop_replication_slot('{}');", address.slot);
    const auto is_of_slot = [](const std::string& key, const auto&...) { return IsStream(key); };
    if (address.slot.empty()) return pipeline.Drop();
    bool is_forgotten = false;
    try {
      Database database({address.url});
      if (const std::optional<Slot> found = database.FindSlot(address.slot); found && !found->is_ours)
        throw Error(fmt::format("the slot {} is not in the database {}", address.slot, database.name()));
      pipeline.Drop(is_of_slot);
      is_forgotten = true;
      Clock& clock = pipeline.tables().at(0)->environment().clock;
      const std::optional<Slot> slot = database.AwaitIdleSlot(address.slot, clock, std::chrono::seconds(30));
      if (slot && slot->is_ours) {
        database.DropSlot(address.slot);
      } else {
        mirror_.Notify(fmt::format("the database {} has no slot {}", database.name(), address.slot));
      }
      Publication(database, address).DropIfManaged();
    } catch (const Error& error) {
      if (is_forgotten)
        throw Error(error.what(), fmt::format("The pipeline is dropped. If its slot is still there, run {}", by_hand));
      if (!is_forced)
        throw Error(error.what(),
                    "Give the password in PGPASSWORD, or the whole address with --source. If the server is gone for "
                    "good, add --force.");
      pipeline.Drop(is_of_slot);
      mirror_.Notify(fmt::format("its slot stays, if the server does. To drop that, run {}", by_hand));
    }
  }

  std::string NoticeOnTableDrop() const override {
    return fmt::format(
        "the slot {0} still makes PostgreSQL keep its log. If this was its last table, run SELECT "
        "pg_drop_replication_slot('{0}');",
        mirror_.options().address.slot);
  }

 private:
  Mirror mirror_;
  std::chrono::steady_clock::time_point look_due_;
};

// Any other form of an address would be taken for a file, and shown with its password.
bool IsMeantAsDatabase(const std::string& source) { return net::IsPostgresUrl(source) || source.contains("password="); }

Address PostgresAddressIn(const Arguments& given) {
  const std::vector<std::string>& sources = given.All("SOURCE");
  if (sources.size() > 1)
    throw Error::Usage("a postgres:// source must be the only one", "Name its tables with --include.");
  net::RequirePostgresUrl(sources[0], "the source");
  // The server cuts names at 63 bytes, and a second publication's has a suffix.
  for (const char* option : {"--slot", "--publication"}) {
    const bool is_slot = option == std::string_view("--slot");
    if (!given.Has(option) || RE2::FullMatch(given.Text(option), is_slot ? "[a-z0-9_]{1,55}" : "[ -~]{1,55}")) continue;
    throw Error::Usage(fmt::format("{} takes up to 55 {}", given.LabelOf(option),
                                   is_slot ? "small letters, digits and underscores" : "ASCII characters"));
  }
  return {sources[0], given.Text("--slot"), given.Text("--publication")};
}

std::shared_ptr<Connector> ConfigurePostgres(const ConnectorSetup& setup, const PipelineArguments& given,
                                             PipelineDefinition& pipeline) {
  Mirror::Options options{.address = PostgresAddressIn(given.own),
                          .warehouse = setup.local_warehouse.empty()
                                           ? setup.warehouse
                                           : std::filesystem::absolute(setup.local_warehouse).native(),
                          .settings = mirror::Settings::In(given.own, pipeline.notify),
                          .slot_limit_bytes = given.own.Parsed("--slot-limit", ParseBytes)};
  for (auto&& [arguments, route] : std::views::zip(given.routes, pipeline.routes)) {
    if (route.table.text().contains("{topic}"))
      throw Error::Usage("a database has no {topic}", "Use {schema} and {table}.");
    using enum table::MergeRule::Mode;
    route.write.merge.mode = arguments.Choice<table::MergeRule::Mode>("--write-mode", {{"auto", kUpsert},
                                                                                       {"upsert", kUpsert},
                                                                                       {"soft-delete", kSoftDelete},
                                                                                       {"history", kHistory},
                                                                                       {"append", kChangeLog}});
    if (!std::exchange(route.write.merge.version_column, "").empty())
      pipeline.notify("--version-column changes nothing in a mirror, which gets each row's changes in their order");
    route.write.merge.is_from_log = true;
    route.transforms.merge = route.write.merge;
    route.write.owns_schema = true;
    options.scopes.push_back({route.table, NamesIn(arguments.All("--include")), NamesIn(arguments.All("--exclude")),
                              route.transforms,
                              arguments.Parsed("--schema", Columns::Declared).value_or(Columns()).row});
  }
  return std::make_shared<PostgresConnector>(std::move(options));
}

std::shared_ptr<Connector> RestorePostgres(const std::string& /*pipeline*/, const Json& stored, const Arguments& given,
                                           const ConnectorKind::Notify& notify) {
  Address address = stored.is_null() ? Address() : StoredAddressIn({"postgres", stored}).value_or(Address());
  address.url = given.Text("--source", given.Has("SOURCE") ? PostgresAddressIn(given).url : address.url);
  if (given.Has("--source")) net::RequirePostgresUrl(address.url, "--source");
  return std::make_shared<PostgresConnector>(Mirror::Options{.address = address, .settings = {.notify = notify}});
}

}  // namespace

ConnectorKind PostgresConnectorKind() {
  ConnectorKind kind{
      .name = "postgres",
      .label = "a postgres:// source",
      .recognizes = IsMeantAsDatabase,
      .options =
          {{"--include", "TABLES", "Mirror only these tables of PostgreSQL, like orders,sales.*", Option::kRepeated},
           {"--exclude", "TABLES", "Do not mirror these", Option::kRepeated},
           Option{"--slot", "NAME", "The replication slot, created if absent (default: named after the pipeline)"}
               .PipelineWide(),
           Option{"--publication", "NAME", "Used as it is if it exists (default: one that is named like the slot)"}
               .PipelineWide(),
           Option{"--slot-limit", "SIZE",
                  "Warn as the slot's log nears this (default: max_slot_wal_keep_size, or 16GiB)"}
               .PipelineWide()},
      .command_options = {{"--source", "URL", "The pipeline's PostgreSQL database, with the password"}},
      .configure = ConfigurePostgres,
      .restore = RestorePostgres};
  kind.options.append_range(mirror::Settings::Options());
  return kind;
}

}  // namespace meltrun::ingest::postgres
