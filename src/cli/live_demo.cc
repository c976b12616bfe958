#include "cli/live_demo.h"

#include <absl/cleanup/cleanup.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/random.h"
#include "cli/pipeline_options.h"
#include "cli/prices.h"
#include "cli/serving.h"

namespace meltrun::cli {
namespace {

ingest::PipelineDefinition VisitsPipeline(const Session& session, const std::string& source, const std::string& mark) {
  Arguments arguments({{"SOURCE", {source}},
                       {"--table", {LiveDemo::kTable}},
                       {"--freshness", {FormatDuration(LiveDemo::kFreshness)}},
                       {"--property", {mark + "=true"}}});
  for (const Option& option : PipelineOptionList()) arguments.AddWeaker(option.name, {});
  return DefinePipeline(session, {arguments, {arguments}}, /*follows=*/true);
}

bool HasVisit(sql::Engine& engine, const std::string& visitor) try {
  bool is_found = false;
  engine.Run(fmt::format("from {} where visitor = '{}'", LiveDemo::kTable, visitor),
             [&](const sql::ResultSet& result) { is_found = result.next() != nullptr; });
  return is_found;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNotFound) throw;
  return false;
}

}  // namespace

LiveDemo LiveDemo::Run(Session& session, service::Bookkeeper& bookkeeper, sql::Engine& engine,
                       const std::string& mark) {
  const std::filesystem::path path = session.environment().spill_folder / ("meltrun-demo-" + RandomUuid() + ".jsonl");
  CreateFolders(path.parent_path());
  File file(path, O_WRONLY | O_CREAT);
  const absl::Cleanup remove = [&] { unlink(path.c_str()); };
  const cost::Prices prices = PricesOf(session);
  service::Service service(session.environment(), {VisitsPipeline(session, path, mark)}, {}, prices,
                           TerminalLogger(session.environment().clock, Remedy::Style::kFlags));
  service.Start(bookkeeper);
  const std::stop_source stop;
  std::future<void> running = std::async(
      std::launch::async, [driver = service.NewDriver(service.pipelines()[0], stop.get_token())] { driver->Run(); });
  const absl::Cleanup end = [&] { stop.request_stop(); };
  const auto append_and_read = [&] {
    const std::string visitor = RandomUuid();
    const Stopwatch stopwatch;
    file.Write(JsonText({{"visitor", visitor}}) + "\n");
    while (!HasVisit(engine, visitor)) {
      if (running.wait_for(Millis(20)) == std::future_status::ready) running.get();
      if (stopwatch.seconds() > 60) throw Error("the demo's pipeline has not shown a row within a minute");
    }
    return stopwatch.seconds();
  };

  append_and_read();  // A table's first row is committed at once.
  LiveDemo demo;
  const Usage at_start = ProcessUsage();
  for (; demo.rows < 3; ++demo.rows) demo.slowest_seconds = std::max(demo.slowest_seconds, append_and_read());
  const Usage before_commit = ProcessUsage();
  demo.commits = (before_commit - at_start)[Counter::kCommits];
  stop.request_stop();
  running.get();
  const cost::Bill bill = prices.Of(ProcessUsage() - before_commit);
  demo.cost.usd_per_round = bill.sink + bill.state;
  return demo;
}

}  // namespace meltrun::cli
