#include "base/machine.h"
#include "cli/executors.h"
#include "cli/optimizing.h"
#include "cli/serving.h"
#include "cli/session.h"
#include "cli/terminal.h"
#include "service/reports/table_report.h"

namespace meltrun::cli {
namespace {

std::optional<table::RowOrder> OrderIn(const Arguments& arguments, const iceberg::TableMetadata& table) {
  const iceberg::Type& row = table.schema().row;
  auto order = arguments.Has("--sort") ? arguments.Parsed("--sort", std::bind_back(table::RowOrder::Linear, row))
                                       : arguments.Parsed("--zorder", std::bind_back(table::RowOrder::Z, row));
  const auto standing = service::StandingOrderOf(table, optimize::Policy::Of(table.properties), PrintNotice);
  if (order && standing && standing != order)
    PrintNotice(fmt::format("the table's policy is to {}, so other passes will undo this", standing->Describe(row)));
  return order;
}

void RunOptimize(Session& session, const Arguments& arguments) {
  using optimize::Mode;
  const auto mode = arguments.Choice<std::optional<Mode>>(
      "--mode", {{"auto", std::nullopt}, {"minor", Mode::kMinor}, {"major", Mode::kMajor}, {"full", Mode::kFull}});
  const bool dry_run = arguments.Flag("--dry-run");
  if (arguments.Has("--sort") && arguments.Has("--zorder")) throw Error::Usage("give only one of --sort and --zorder");
  const auto executor = ExecutorIn(session, arguments, session.settings(), PrintNotice);
  table::Table table(session.environment(), TableNameIn(arguments));
  const service::Bookkeeper bookkeeper = session.KeepBooks(MaintenanceAccountOf(table));
  const Stopwatch stopwatch;
  const std::stop_token stop = StopOnSignal();
  const optimize::PassReport report = OptimizeWithProgress(table, {.mode = mode,
                                                                   .order = OrderIn(arguments, table.metadata()),
                                                                   .dry_run = dry_run,
                                                                   .stop = stop,
                                                                   .executor = executor.get()});
  if (stop.stop_requested())
    throw Error("stopped before the end", "No row is affected. Run the command again to do the rest.");
  const double amplification =
      optimize::History::Of(table.metadata()).WriteAmplification(ListFiles(table, table.current_snapshot()).data);
  if (session.wants_json()) {
    Mode strongest = mode.value_or(Mode::kMinor);
    for (const optimize::PartitionPlan& plan : report.plans) strongest = std::max(strongest, plan.mode);
    Json json = {{"table", table.name().ToString()}, {"mode", ToString(strongest)}, {"dry_run", dry_run}};
    json.update(report.work.ToJson());
    json.update({{"write_amplification", amplification},
                 {"seconds", stopwatch.seconds()},
                 {"cpu_seconds", CpuSeconds()},
                 {"peak_memory_bytes", PeakMemoryBytes()},
                 {"plans", PlansToJson(table, report.plans)}});
    return PrintJson(json);
  }
  if (dry_run) return Print(DescribePlans(table, report));
  const std::string cost = fmt::format(", {:.2f} s; write amplification is {:.1f}", stopwatch.seconds(), amplification);
  Print(
      fmt::format("{}: {}{}\n", table.name().ToString(), report.work.Describe(), report.work.commits > 0 ? cost : ""));
}

}  // namespace

Command OptimizeCommand() {
  Command command = {
      .name = "optimize",
      .summary = "Merge a table's small files, apply its deletes, sort it and update its indexes. No row changes.",
      .examples =
          "  meltrun optimize shop.orders --dry-run\n  meltrun optimize shop.orders --mode full\n"
          "  meltrun optimize shop.orders --zorder customer_id,created_at\n"
          "  meltrun optimize shop.orders --executor spark --executor-property spark.master=yarn",
      .options = {TableArgument(),
                  {"--mode", "MODE", "auto (default: what each partition needs), minor, major or full"},
                  {"--sort", "COLUMNS", "Put each partition's rows in this order, like \"region, created_at desc\""},
                  {"--zorder", "COLUMNS", "Put them in Z-order, so that a filter on any of these skips files"},
                  {"--dry-run", "", "Only tell what would be done, and why"}},
      .run = RunOptimize,
  };
  command.options.append_range(ExecutorOptionList());
  return command;
}

}  // namespace meltrun::cli
