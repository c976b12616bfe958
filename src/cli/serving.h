#pragma once

#include <stop_token>

#include "cli/session.h"
#include "service/service.h"

// What the commands that run pipelines, or run for long, have in common: signals, logging and reports.
namespace meltrun::cli {

// Returns a token that the first SIGTERM or SIGINT stops. A second signal ends the process at once.
std::stop_token StopOnSignal();

// Does what `meltrun run` does, for the configuration `config`.
void Serve(Session& session, const Config& config);

// A logger that prints timestamped lines on standard error. It words pipelines' remedies in `pipeline_style`.
service::Logger TerminalLogger(Clock& clock, Remedy::Style pipeline_style);

// What a pipeline has done, like "12 records in 2 commits".
std::string Describe(const ingest::Driver& driver);
// The counts of a pipeline's report, for --json.
Json CountsOf(const ingest::Report& report);
// Prints a notice for each kind of record that was not written: skipped tombstones, unmatched and rejected records.
void PrintSkippedCounts(const ingest::Report& report);

}  // namespace meltrun::cli
