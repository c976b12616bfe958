#include "cli/serving.h"

#include <semaphore.h>

#include <csignal>

#include "base/datetime.h"
#include "cli/terminal.h"

namespace meltrun::cli {

// A signal handler may do next to nothing, so it wakes a thread that does the rest.
std::stop_token StopOnSignal() {
  static sem_t signalled;
  sem_init(&signalled, 0, 0);
  const std::stop_source source;
  std::thread([source] {
    while (sem_wait(&signalled) != 0) continue;
    source.request_stop();
  }).detach();
  struct sigaction action{};
  action.sa_handler = [](int) {
    for (const int number : {SIGTERM, SIGINT}) std::signal(number, SIG_DFL);
    sem_post(&signalled);
  };
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
  return source.get_token();
}

service::Logger TerminalLogger(Clock& clock, Remedy::Style pipeline_style) {
  const auto now = [&clock] { return FormatInstant(clock.NowMs()) + " "; };
  return {.info = [=](const std::string& message) { PrintToStandardError(now() + message + "\n"); },
          .error = [=](const Error& error) { PrintError(error, now()); },
          .pipeline_error = [=](const Error& error) { PrintError(error, now(), pipeline_style); }};
}

std::string Describe(const ingest::Driver& driver) {
  const ingest::Report& report = driver.report();
  if (report.commits > 0 && report.records > 0)
    return fmt::format("{} in {}", Counted(report.records, "record"), Counted(report.commits, "commit"));
  const bool has_table = !driver.snapshots().empty();
  if (report.records == 0) return has_table ? "no new records" : "no records, so the table was not created";
  return Counted(report.records, "record") +
         (has_table ? " and no new rows" : " and no rows, so the table was not created");
}

Json CountsOf(const ingest::Report& report) {
  return {
      {"records", report.records},     {"commits", report.commits},   {"skipped_tombstones", report.skipped_tombstones},
      {"unmatched", report.unmatched}, {"filtered", report.filtered}, {"rejected", report.rejected}};
}

void PrintSkippedCounts(const ingest::Report& report) {
  if (report.skipped_tombstones > 0)
    PrintNotice(fmt::format("skipped {} that named no row to delete", Counted(report.skipped_tombstones, "tombstone")));
  if (report.unmatched > 0) PrintNotice(fmt::format("{} matched no route", Counted(report.unmatched, "record")));
  if (report.rejected > 0)
    PrintNotice(
        fmt::format("rejected {}; see the table whose name ends in _rejects", Counted(report.rejected, "bad record")));
}

}  // namespace meltrun::cli
