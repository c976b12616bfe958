// The subcommands of `table` that change something.
#include "base/random.h"
#include "base/units.h"
#include "catalog/metadata_files.h"
#include "cli/items.h"
#include "cli/properties.h"
#include "cli/session.h"
#include "cli/snapshots.h"
#include "cli/stored_connectors.h"
#include "cli/terminal.h"
#include "connectors/registry.h"
#include "decode/source_history.h"
#include "iceberg/evolution.h"
#include "iceberg/sort_order.h"
#include "iceberg/time_travel.h"
#include "pipeline/pipelines_table.h"
#include "pipeline/stored_pipeline.h"
#include "table/commit/commit.h"
#include "table/commit/rollback.h"
#include "table/gc/purge.h"
#include "table/write/retype.h"

namespace meltrun::cli {
namespace {

void Register(Session& session, const Arguments& arguments) {
  const table::Environment& environment = session.environment();
  const auto name = TableNameIn(arguments);
  const std::string place = storage::CanonicalLocation(arguments.Text("METADATA"));
  const std::string location = catalog::FindMetadataFile(environment.store, place);
  catalog::ReadVersion(environment.store, location);  // Throws unless it is a table that can be read.
  if (!environment.catalog.Register(name, location)) {
    throw Error(
        fmt::format("{} {} exists already", environment.catalog.HasView(name) ? "view" : "table", name.ToString()),
        "Choose another name, or drop that one first.");
  }
  Confirm(session, name, "registered at " + location, {{"metadata_location", location}});
}

void Upgrade(iceberg::TableMetadata& table, const std::string& text) {
  if (text != "2" && text != "3") throw Error::Usage("format-version can be set to 2 or 3");
  const auto version = static_cast<int>(ParseInteger(text));
  if (version < table.format_version)
    throw Error(fmt::format("the table has format version {}, and cannot go back", table.format_version));
  table.format_version = version;
  if (table.uuid.empty()) table.uuid = RandomUuid();  // Version 1 did not need one.
}

void Set(Session& session, const Arguments& arguments) {
  Properties properties = arguments.Pairs("PROPERTY");
  if (properties.empty() && !arguments.Has("--unset"))
    throw Error::Usage("nothing to set", "Give NAME=VALUE, or --unset NAME.");
  constexpr const char* kPartitioning = "partition-by";
  for (const char* name : {kSortOrderProperty, kPartitioning}) {
    if (std::ranges::contains(arguments.All("--unset"), name)) properties.emplace(name, "");
  }
  const auto partitioning = properties.extract(kPartitioning);
  const auto order = properties.extract(kSortOrderProperty);
  RequireValidProperties(properties);
  const auto version = properties.extract("format-version");
  table::Table table(session.environment(), TableNameIn(arguments));
  table::Commit(table, [&] {
    table::Change change{.metadata = table.metadata()};
    if (version) Upgrade(change.metadata, version.mapped());
    if (order) {
      At(kSortOrderProperty,
         [&] { SetDefaultSortOrder(change.metadata, ParseSortOrder(order.mapped(), change.metadata.schema().row)); });
    }
    if (partitioning) {
      At(kPartitioning, [&] {
        SetDefaultSpec(change.metadata, ParsePartitionSpec(partitioning.mapped(), change.metadata.schema().row).fields);
      });
    }
    for (const std::string& name : arguments.All("--unset")) change.metadata.properties.erase(name);
    change.metadata.properties = Overlaid(change.metadata.properties, properties);
    RequireValidPolicies(change.metadata, properties, arguments.All("--unset"));
    return change;
  });
  Confirm(session, table.name(), "set",
          {{"format_version", table.metadata().format_version}, {"properties", table.metadata().properties}});
}

void MergeColumns(Session& session, const Arguments& arguments) {
  const std::string dropped = arguments.Text("OLD");
  const std::string kept = arguments.Text("NEW");
  table::Table table(session.environment(), TableNameIn(arguments));
  const auto pipelines = ingest::PipelineState::AllIn(table.metadata().properties);
  if (std::ranges::any_of(pipelines | std::views::values, &ingest::PipelineState::is_mirror))
    throw Error(fmt::format("{} mirrors a table of a database, whose columns it follows", table.name().ToString()));
  // A row that has a value in a column which left the events was written before that, and has only a default in the
  // other.
  const auto former = ingest::SourceHistory::In(table.metadata().properties, "").former_columns;
  const bool has_left = FindNamed(former, dropped, &ingest::SourceHistory::FormerColumn::name) != former.end();
  table::MergeTwoColumns(table, dropped, kept, has_left, [&](Properties& properties) {
    ingest::SourceHistory::ForgetColumn(properties, dropped);
    // A running pipeline starts again, and so learns that the column is gone.
    for (const std::string& name : pipelines | std::views::keys)
      ingest::PipelineState::Edit(properties, name, [](ingest::PipelineState& state) { ++state.revision; });
  });
  Confirm(session, table.name(), fmt::format("column {} merged into {}", dropped, kept),
          {{"dropped", dropped}, {"kept", kept}});
}

const iceberg::Snapshot& SnapshotNamed(const iceberg::TableMetadata& table, const Arguments& arguments) {
  const bool is_id = arguments.Text("--to").find_first_not_of("0123456789", 1) == std::string::npos;
  const int64_t number = arguments.Parsed("--to", is_id ? ParseSnapshotId : ParseInstantMs).value_or(0);
  return *(is_id ? ViewOfSnapshot(table, number) : ViewAsOf(table, number)).snapshot;
}

void RequireReplayable(Session& session, const Arguments& arguments, const table::Table& table,
                       const table::Rollback& rollback) {
  std::vector<std::shared_ptr<ingest::Connector>> connectors;
  for (const auto& [name, state] : ingest::PipelineState::AllIn(table.metadata().properties))
    connectors.push_back(ConnectorFor(name, state, session, arguments));
  for (const table::Advance& source : rollback.rewound) {
    if (const auto reason = ingest::WhyNotReplayable(table, source, connectors))
      throw Error("rows that would be rolled back came from " + *reason, "Add --force to roll back all the same.");
  }
}

void RollBack(Session& session, const Arguments& arguments) {
  table::Table table(session.environment(), TableNameIn(arguments));
  const int64_t target = SnapshotNamed(table.metadata(), arguments).id;
  table::Rollback rollback;
  Json previous;
  std::vector<std::string> paused;
  const bool moved = table::Commit(table, [&]() -> std::optional<table::Change> {
    previous = table.current_snapshot() ? Json(table.current_snapshot()->id) : Json();
    if (previous == target) return std::nullopt;
    rollback = PlanRollback(table, *ViewOfSnapshot(table.metadata(), target).snapshot);
    if (!arguments.Flag("--force")) RequireReplayable(session, arguments, table, rollback);
    paused = ingest::PauseServices(rollback.change);
    return rollback.change;
  });
  for (const std::string& name : paused)
    PrintNotice(fmt::format("pipeline {0} is paused; to go on: meltrun pipeline resume '{0}'", name));
  for (const std::string& column : rollback.restored_columns) {
    PrintNotice(fmt::format("column {} has the type again that it had in that snapshot", column));
  }
  Confirm(session, table.name(),
          moved ? fmt::format("now at snapshot {}; to undo this, roll to {}", target, previous.dump())
                : fmt::format("already at snapshot {}", target),
          {{"snapshot_id", target}, {"previous_snapshot_id", previous}});
}

// A table that does not load can still be dropped.
std::vector<std::string> NoticesOnDrop(const table::Environment& environment, const catalog::TableName& name) try {
  std::vector<std::string> notices;
  for (const auto& [pipeline, state] :
       ingest::PipelineState::AllIn(table::Table(environment, name).metadata().properties))
    notices.push_back(RestoreConnector(pipeline, state)->NoticeOnTableDrop());
  std::erase(notices, "");
  return notices;
} catch (const Error&) {
  return {};
}

void Drop(Session& session, const Arguments& arguments) {
  const table::Environment& environment = session.environment();
  const auto name = TableNameIn(arguments);
  if (name == catalog::PipelinesTableName() && ingest::PipelinesTable(environment).HasQuietRanges())
    throw Error("meltrun.pipelines says how far pipelines have read for their quiet tables",
                "Drop those pipelines first.");
  std::set<std::string> files;
  if (arguments.Flag("--purge")) {
    const table::Table table(environment, name);
    if (const auto reason = WhyNotPurged(table, PrintNotice))
      throw Error(*reason, "Drop it without --purge, which leaves the files.");
    files = AllFilesOf(table);
  }
  const std::vector<std::string> notices = NoticesOnDrop(environment, name);
  // The name goes first, so that a failure halfway leaves stray files and not a broken table.
  if (!environment.catalog.Drop(name)) throw table::NoSuchTable(environment.catalog, name);
  environment.store.DeleteAll({files.begin(), files.end()});
  std::ranges::for_each(notices, PrintNotice);
  Confirm(session, name,
          files.empty() ? "dropped; its files remain" : "dropped with " + Counted(std::ssize(files), "file"),
          {{"files_deleted", files.size()}});
}

}  // namespace

std::vector<Command> TableChangeCommands() {
  return {{.name = "register",
           .summary = "Put a table that exists already into the catalog.",
           .examples = "  meltrun table register shop.copy s3://lake/warehouse/shop/orders",
           .options = {TableArgument(), {"METADATA", "", "Its metadata file, or its folder", Option::kRequired}},
           .run = Register},
          {.name = "set",
           .summary = "Change a table's properties, its sort-order, partition-by or format-version.",
           .examples = "  meltrun table set shop.orders write.parquet.compression-codec=snappy",
           .options = {TableArgument(),
                       {"PROPERTY", "", "NAME=VALUE", Option::kRepeated},
                       {"--unset", "NAME", "A property to remove; may be repeated", Option::kRepeated}},
           .run = Set},
          {.name = "merge-columns",
           .summary = "After a rename that change events showed as a drop and an add, make the two columns one.",
           .examples = "  meltrun table merge-columns shop.orders state status",
           .options = {TableArgument(),
                       {"OLD", "", "The column to drop", Option::kRequired},
                       {"NEW", "", "The column that gets its values where it is null", Option::kRequired}},
           .run = MergeColumns},
          {.name = "rollback",
           .summary = "Make an earlier snapshot the current one. The next ingest continues from there.",
           .examples = "  meltrun table rollback shop.orders --to 2024-03-01T12:00:00Z",
           .options = WithSourceCommandOptions(
               {TableArgument(),
                {"--to", "ID|TIME", "A snapshot's id, or a time like 2024-03-01T12:30:00Z", Option::kRequired},
                {"--force", "", "Even if a source cannot give the later rows again"}}),
           .run = RollBack},
          {.name = "drop",
           .summary = "Remove a table from the catalog.",
           .examples = "  meltrun table drop shop.orders --purge",
           .options = {TableArgument(), {"--purge", "", "Delete its files too"}},
           .run = Drop}};
}

}  // namespace meltrun::cli
