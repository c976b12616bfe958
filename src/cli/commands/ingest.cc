#include "base/machine.h"
#include "base/meter.h"
#include "base/units.h"
#include "cli/pipeline_options.h"
#include "cli/prices.h"
#include "cli/serving.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

void PrintReport(Session& session, const std::string& name, const ingest::Driver& driver, const Stopwatch& stopwatch) {
  const Usage usage = ProcessUsage();
  PrintSkippedCounts(driver.report());
  if (!session.wants_json()) {
    const std::string cost =
        fmt::format(", {} written, {:.2f} s", FormatBytes(usage[Counter::kBytesWritten]), stopwatch.seconds());
    return Print(fmt::format("{}: {}{}\n", name, Describe(driver), driver.report().commits > 0 ? cost : ""));
  }
  Json report = {{"table", name}};
  report.update(CountsOf(driver.report()));
  report.update({{"snapshot_id", nullptr},
                 {"tables", Json::array()},
                 {"bytes_written", usage[Counter::kBytesWritten]},
                 {"requests", usage.store_requests()},
                 {"broker_requests", usage[Counter::kBrokerRequests]},
                 {"broker_bytes", usage[Counter::kBrokerBytes]},
                 {"database_requests", usage[Counter::kDatabaseRequests]},
                 {"database_bytes", usage[Counter::kDatabaseBytes]},
                 {"seconds", stopwatch.seconds()},
                 {"cpu_seconds", CpuSeconds()},
                 {"peak_memory_bytes", PeakMemoryBytes()}});
  for (const auto& [table, snapshot_id] : driver.snapshots()) {
    report["tables"].push_back(table.ToString());
    if (table.ToString() == name) report["snapshot_id"] = snapshot_id;
  }
  PrintJson(report);
}

void RunIngest(Session& session, const Arguments& arguments) {
  const bool follows = arguments.Flag("--follow");
  for (const char* option : {"--live", "--commit-on-read", "--budget", "--freshness-max"}) {
    if (!follows && arguments.Has(option)) throw Error::Usage(fmt::format("{} needs --follow", option));
  }
  ingest::PipelineDefinition pipeline = DefinePipeline(session, {arguments, {arguments}}, follows);
  const std::string name = pipeline.routes[0].table.text();
  service::Bookkeeper bookkeeper = session.KeepBooks({Account::kPipeline, pipeline.name});
  bookkeeper.Describe(pipeline);
  // Only a pipeline that follows its source has its tables maintained beside it.
  std::optional<service::Service> service;
  if (follows) {
    service.emplace(session.environment(), std::vector{pipeline},
                    service::Maintenance::Options{.adopts_written_tables = true, .lease = session.default_lease()},
                    PricesOf(session), TerminalLogger(session.environment().clock, Remedy::Style::kFlags));
    pipeline = service->pipelines()[0];
  }

  const Stopwatch stopwatch;
  ProgressLine progress;
  std::unique_ptr<ingest::Driver> driver;
  pipeline.options.on_progress = [&](int64_t records, int64_t commits) {
    progress.Update([&] {
      const bool has_end = !follows && driver->share_read() > 0;
      const std::string share = has_end ? fmt::format("{:.0f}%, ", 100 * driver->share_read()) : "";
      return fmt::format("{}: {}{}, {}", name, share, Counted(records, "record"), Counted(commits, "commit"));
    });
  };
  if (follows) {
    const std::stop_token stop = StopOnSignal();
    driver = service->NewDriver(std::move(pipeline), stop);
    service->Start(bookkeeper);
    driver->Run();
    service->Finish(stop);
  } else {
    driver = std::make_unique<ingest::Driver>(session.environment(), std::move(pipeline));
    driver->Run();
  }
  PrintReport(session, name, *driver, stopwatch);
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
          "  meltrun ingest postgres://localhost/shop --table \"shop.{table}\" --follow\n"
          "  meltrun ingest kafka://localhost:9092/shop.public.orders --table shop.orders --follow\n"
          "  meltrun ingest kafka://localhost:9092 --topic-pattern 'shop\\..*' --table \"shop.{table}\" --follow",
      .options = PipelineOptionList(),
      .settings = {PricesOption()},
      .run = RunIngest,
  };
}

}  // namespace meltrun::cli
