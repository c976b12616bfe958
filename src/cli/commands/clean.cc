#include "base/units.h"
#include "cli/optimizing.h"
#include "cli/session.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

void RunClean(Session& session, const Arguments& arguments) {
  const std::optional<Millis> age = arguments.Parsed("--older-than", ParseDuration);
  const std::optional<Millis> orphan_age = arguments.Parsed("--orphans-older-than", ParseDuration);
  table::Table table(session.environment(), TableNameIn(arguments));
  const service::Bookkeeper bookkeeper = session.KeepBooks(MaintenanceAccountOf(table));
  auto policy = optimize::CleaningPolicy::Of(table.metadata().properties);
  if (age) policy.retention.count_max.reset();
  policy.retention.age_max = age.value_or(policy.retention.age_max);
  policy.orphan_age = orphan_age.value_or(policy.orphan_age);
  const optimize::Cleaner::Options options{
      .deletes_orphans = arguments.Flag("--orphans") || orphan_age || policy.deletes_orphans,
      .dry_run = arguments.Flag("--dry-run")};
  if (options.deletes_orphans && policy.orphan_age < std::chrono::days(1))
    PrintNotice("files that a running writer has yet to commit look like orphans; under a day, none may be running");

  const optimize::CleaningReport report = optimize::Cleaner().Clean(table, policy, options);
  std::ranges::for_each(report.notices, PrintNotice);
  if (!session.wants_json()) return Print(DescribeCleaning(table, report, options.dry_run));
  Json json = {{"table", table.name().ToString()}, {"dry_run", options.dry_run}};
  json.update(ToJson(report));
  PrintJson(json);
}

}  // namespace

Command CleanCommand() {
  return {
      .name = "clean",
      .summary = "Expire a table's old snapshots, and delete the files that it no longer needs.",
      .examples = "  meltrun clean shop.orders --older-than 12h --dry-run\n  meltrun clean shop.orders --orphans",
      .options = {TableArgument(),
                  {"--older-than", "DURATION",
                   "Expire snapshots from this age on (default: by the table's properties)"},
                  {"--orphans", "", "Also delete files in the table's folder that nothing names"},
                  {"--orphans-older-than", "DURATION", "The same, from this age on (default: 3d)"},
                  {"--dry-run", "", "Only tell what would be done"}},
      .run = RunClean,
  };
}

}  // namespace meltrun::cli
