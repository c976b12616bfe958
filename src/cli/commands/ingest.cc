#include "base/machine.h"
#include "base/units.h"
#include "cli/serving.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

// If the source ends by itself, as a pipe does, whatever is due by then is still done.
void Follow(Pipeline& pipeline, const table::Environment& environment, service::Upkeep::Options options) {
  const std::stop_token stop = StopOnSignal();
  options.tables = {pipeline.table_name()};
  service::Upkeep upkeep(environment, std::move(options), TerminalLog(environment.clock));
  Connect(pipeline, upkeep, stop);
  upkeep.Start();
  pipeline.Run();
  upkeep.Stop();
  upkeep.CatchUp(stop);
}

void RunIngest(Session& session, const Arguments& arguments) {
  const bool follows = arguments.Flag("--follow");
  Pipeline pipeline(session, arguments, follows);
  service::Upkeep::Options upkeep;
  const table::Environment& whole = session.environment();
  const table::Environment environment =
      whole.WithShare(whole.pool, follows ? ShareOut(whole, 1, upkeep.groups) : whole.memory_bytes);
  pipeline.Open(environment);

  const std::string name = pipeline.table_name().ToString();
  const Stopwatch stopwatch;
  Progress progress;
  pipeline.options().on_progress = [&](int64_t records, int64_t commits) {
    progress.Update([&] {
      const bool has_end = !follows && pipeline.share_read() > 0;
      const std::string share = has_end ? fmt::format("{:.0f}%, ", 100 * pipeline.share_read()) : "";
      return fmt::format("{}: {}{}, {}", name, share, Counted(records, "record"), Counted(commits, "commit"));
    });
  };
  follows ? Follow(pipeline, whole, std::move(upkeep)) : pipeline.Run();

  const ingest::Report& report = pipeline.report();
  if (session.wants_json()) {
    const iceberg::Snapshot* snapshot = pipeline.table().current_snapshot();
    return PrintJson({{"table", name},
                      {"records", report.records},
                      {"commits", report.commits},
                      {"skipped_tombstones", report.skipped_tombstones},
                      {"snapshot_id", snapshot ? Json(snapshot->id) : Json()},
                      {"bytes_written", session.meter().bytes_written.load()},
                      {"requests", session.meter().store_requests()},
                      {"seconds", stopwatch.seconds()},
                      {"cpu_seconds", CpuSeconds()},
                      {"peak_memory_bytes", PeakMemoryBytes()}});
  }
  const std::string cost =
      fmt::format(", {} written, {:.2f} s", FormatBytes(session.meter().bytes_written), stopwatch.seconds());
  Print(fmt::format("{}: {}{}\n", name, pipeline.Describe(), report.commits > 0 ? cost : ""));
}

}  // namespace

Command IngestCommand() {
  return {
      .name = "ingest",
      .summary = "Apply change events or rows to a table, exactly once. Run again, it continues where it stopped.",
      .examples =
          "  meltrun ingest changes.jsonl --table shop.orders --key id\n"
          "  meltrun ingest clicks/ --table web.clicks --schema \"at timestamptz\" --partition-by \"day(at)\"\n"
          "  meltrun ingest changes/ --table shop.orders --key id --follow\n"
          "  zcat dump.jsonl.gz | meltrun ingest - --table shop.orders --with-keys",
      .options = Pipeline::Options(),
      .run = RunIngest,
  };
}

}  // namespace meltrun::cli
