#pragma once

#include <stop_token>

#include "cli/session.h"
#include "service/http/api.h"

// Runs the queries of the dashboard's SQL console. Each runs in a child process, since DuckDB's own limits on time and
// memory have gaps, and no query may take the pipelines down.
namespace meltrun::cli {

// The command-line argument that makes meltrun run as that child process.
inline constexpr std::string_view kConsoleArgument = "--as-console";

// The limits on one query.
struct ConsoleLimits {
  Millis time = std::chrono::seconds(30);
  int64_t memory_bytes = 512 * kMiB;
  int64_t rows = 1000;
};

// Runs `query` in a child process, and waits for its rows or its error. `stop` ends the process.
service::Api::Answer AskConsole(const Session& session, const ConsoleLimits& limits, const std::stop_token& stop,
                                const std::string& query);
// The child process's main function: reads a query from standard input, and writes the answer to standard output.
void BeConsole();

}  // namespace meltrun::cli
