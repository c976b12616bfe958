#include "base/text.h"
#include "cli/live_options.h"
#include "cli/optimizing.h"
#include "cli/reject_search.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "decode/columns.h"
#include "iceberg/arrow_types.h"
#include "live/directory.h"
#include "live/writers.h"
#include "optimize/erase/eraser.h"
#include "pipeline/route.h"
#include "table/write/key_columns.h"
#include "table/write/tombstones.h"
#include "transform/stored_transforms.h"
#include "transform/where.h"

namespace meltrun::cli {
namespace {

using optimize::ErasureReport;
using optimize::RowCondition;

RowCondition ConditionOn(const iceberg::Type& row, const std::string& text) {
  RowCondition condition{.columns = iceberg::Type::Struct({})};
  const ingest::RowSchema schema{row};
  for (const std::string& name : ingest::WhereFilter::ColumnsIn(text)) {
    const std::optional<iceberg::FieldPath> path = schema.FindTyped(name);
    if (!path) continue;
    const iceberg::Field& column = row.fields[path->indexes[0]];
    if (condition.columns.Child(column.id) == nullptr) condition.columns.fields.push_back(column);
  }
  if (condition.columns.fields.empty())
    throw Error::Usage("the condition names no column", "To remove all rows, use meltrun table drop --purge.");
  const auto filter = std::make_shared<ingest::WhereFilter>(text, ingest::RowSchema{condition.columns});
  if (filter->is_simple()) {
    condition.predicate = ParsePredicate(text, row);
  } else {
    condition.test = [filter](const arrow::RecordBatch& rows, std::span<uint8_t> matches) {
      filter->Choose(rows, {}, matches);
    };
  }
  return condition;
}

// Adds the positions of the rejects that match to `positions`.
RowCondition RejectsOf(const table::Table& rejects, const optimize::FoundRows& found, const RowCondition& condition,
                       std::set<std::string>& positions) {
  return {.columns = table::KeyNamed(rejects.metadata(), {"position", "reason", "key", "value"}),
          .test = [search = std::make_shared<RejectSearch>(found, condition), lock = std::make_shared<std::mutex>(),
                   &positions](const arrow::RecordBatch& rows, std::span<uint8_t> matches) {
            const std::scoped_lock locked(*lock);
            for (int64_t i = 0; i < rows.num_rows(); ++i) {
              const auto has_it = [&](const char* name) {
                const ArrayPtr column = rows.GetColumnByName(name);
                return column->IsValid(i) && search->Matches(BytesAt(*column, i));
              };
              if (std::ranges::none_of(std::array{"reason", "key", "value"}, has_it)) matches[i] = 0;
              if (matches[i] != 0) positions.emplace(BytesAt(*rows.GetColumnByName("position"), i));
            }
          }};
}

RowCondition TombstonesOf(const table::Table& tombstones, const optimize::FoundRows& found) {
  return {.columns = table::KeyNamed(tombstones.metadata(), {"key"}),
          .test = std::bind_front(&optimize::FoundRows::TestKeys, &found)};
}

// Erases from the table that accompanies `table` under its name with `suffix`, if there is one with that column.
// Returns how many of its rows were erased.
int64_t EraseBeside(const table::Table& table, const char* suffix, const char* column, bool dry_run,
                    const std::function<RowCondition(const table::Table&)>& condition_on) {
  const catalog::TableName name{table.name().space, table.name().table + suffix};
  table::Table side(table.environment(), name, table.environment().catalog.Load(name, std::nullopt));
  if (side.current_snapshot() == nullptr || side.metadata().schema().row.Child(column) == nullptr) return 0;
  const ErasureReport report = Erase(side, condition_on(side), {.dry_run = dry_run, .keeps_rows_out = false});
  std::ranges::for_each(report.notices, PrintNotice);
  return report.live_rows;
}

std::string DescribeErasure(const table::Table& table, const ErasureReport& report, int64_t rejects, bool dry_run) {
  if (report.files.empty() && report.snapshots_expired.empty() && rejects == 0)
    return fmt::format("{}: no file holds such a row\n", table.name().ToString());
  std::string text = fmt::format("{}: {} {}{} from {}, of which {} current\n", table.name().ToString(),
                                 dry_run ? "would erase" : "erased", Counted(report.live_rows, "live row"),
                                 report.keys > 0 ? " and every version of " + Counted(report.keys, "key") : "",
                                 Counted(std::ssize(report.files), "file"), FormatCount(report.files_rewritten));
  const auto list = [&](std::string_view heading, const auto& items) {
    if (!items.empty())
      text += fmt::format("  {}: {}\n", heading, fmt::join(items, dry_run && heading == "files" ? "\n    " : ", "));
  };
  if (dry_run) list("files", report.files);
  if (dry_run) list("snapshots that must expire", report.snapshots_expired);
  if (!dry_run && !report.snapshots_expired.empty())
    text += fmt::format("  expired {}\n", Counted(std::ssize(report.snapshots_expired), "snapshot"));
  list(dry_run ? "tags and branches that must go" : "removed tags and branches", report.refs_expired);
  if (rejects > 0) text += fmt::format("  and {}\n", Counted(rejects, "rejected record"));
  return text;
}

void RunErase(Session& session, const Arguments& arguments) {
  const bool dry_run = arguments.Flag("--dry-run");
  table::Table table(session.environment(), TableNameIn(arguments));
  const service::Bookkeeper bookkeeper = session.KeepBooks(MaintenanceAccountOf(table));
  if (!dry_run) {
    // A row that waits for its commit is found only after that.
    live::Directory writers(session.environment(), ReaderTokenIn(session.settings()));
    DemandOfAll(writers, live::Request::Want::kSyncAndCommit, table, std::chrono::minutes(1));
    table.Refresh();
  }
  const iceberg::Type row = table.metadata().schema().row;
  const RowCondition condition = At("--where", [&] { return ConditionOn(row, arguments.Text("--where")); });
  for (const auto& [column, mask] : ingest::StoredTransforms::In(table.metadata().properties).masks) {
    if (condition.columns.Child(column) != nullptr)
      PrintNotice(
          fmt::format("column {} is masked by {}, and the condition sees its values as they are stored", column, mask));
  }

  // The side tables come first, since after a crash the keys are known only while the table still has them.
  int64_t rejects = 0;
  std::set<std::string> reject_positions;
  bool has_found = false;
  const auto erase_beside = [&](const optimize::FoundRows& found) {
    has_found = true;
    rejects += EraseBeside(table, ingest::kRejectsSuffix, "rejected_at", dry_run, [&](const table::Table& side) {
      return RejectsOf(side, found, condition, reject_positions);
    });
    EraseBeside(table, table::kTombstonesSuffix, "stored_at", dry_run,
                [&](const table::Table& side) { return TombstonesOf(side, found); });
  };
  const ErasureReport report = Erase(table, condition, {.dry_run = dry_run, .on_found = erase_beside});
  if (!has_found) erase_beside({});

  std::ranges::for_each(report.notices, PrintNotice);
  PrintNotice(
      "erase cannot reach the source, other tables, backups, a bucket's old versions, logs, or the cache folders of "
      "other machines");
  if (!session.wants_json()) {
    Print(DescribeErasure(table, report, rejects, dry_run));
    if (dry_run && rejects > 0) Print(fmt::format("    {}\n", fmt::join(reject_positions, "\n    ")));
    return;
  }
  PrintJson({{"table", table.name().ToString()},
             {"dry_run", dry_run},
             {"rows", report.live_rows},
             {"keys", report.keys},
             {"files", report.files},
             {"files_rewritten", report.files_rewritten},
             {"snapshots_expired", report.snapshots_expired},
             {"refs_expired", report.refs_expired},
             {"rejects", rejects},
             {"reject_positions", reject_positions},
             {"bytes_read", ProcessUsage()[Counter::kBytesRead]}});
}

}  // namespace

Command EraseCommand() {
  return {.name = "erase",
          .summary = "Remove rows from every file and snapshot of a table, and keep them out.",
          .examples = "  meltrun erase shop.customers --where \"email = 'someone@example.com'\" --dry-run",
          .options = {TableArgument(),
                      {"--where", "CONDITION", "The rows to erase, in SQL", Option::kRequired},
                      {"--dry-run", "", "Only list the files, snapshots, tags and branches that would go"}},
          .settings = ReaderTokenOptions(),
          .run = RunErase};
}

}  // namespace meltrun::cli
