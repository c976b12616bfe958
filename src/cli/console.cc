#include "cli/console.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "base/subprocess.h"
#include "base/text.h"
#include "cli/live_options.h"
#include "cli/row_output.h"
#include "cli/terminal.h"
#include "live/directory.h"
#include "live/live_reader.h"
#include "sql/engine.h"

namespace meltrun::cli {
namespace {

void ImposeLimits(const ConsoleLimits& limits) {
  constexpr int64_t kForStacksAndLibraries = 384 * kMiB;
  const auto bytes = static_cast<rlim_t>(limits.memory_bytes + kForStacksAndLibraries);
  const rlimit memory{bytes, bytes};
  const rlimit none{0, 0};
  const itimerval time{.it_value = {limits.time.count() / 1000, limits.time.count() % 1000 * 1000}};
  if (setrlimit(RLIMIT_DATA, &memory) != 0 || setrlimit(RLIMIT_CORE, &none) != 0 ||
      setitimer(ITIMER_REAL, &time, nullptr) != 0)
    throw Error::System("limit", "the console");
  setpriority(PRIO_PROCESS, 0, 10);
}

// As text, since a page's numbers cannot hold a long.
Json TabulateResult(const sql::ResultSet& result, int64_t rows_max) {
  constexpr size_t kCellLengthMax = 20'000;
  constexpr int64_t kBytesMax = 8 * kMiB;
  Json answer = {{"columns", Json::array()}, {"is_truncated", false}, {"rows", Json::array()}};
  for (const iceberg::Field& field : result.row.fields)
    answer["columns"].push_back({{"name", field.name}, {"type", ToString(field.type)}});
  int64_t bytes = 0;
  while (const BatchPtr batch = result.next()) {
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      Json cells = Json::array();
      for (const auto& [field, column] : std::views::zip(result.row.fields, batch->columns())) {
        const std::string whole = column->IsNull(row) ? "" : CellText(field.type, *column, row);
        const std::string shown(FirstCodePoints(whole, kCellLengthMax));
        cells.push_back(column->IsNull(row) ? Json() : Json(shown.size() < whole.size() ? shown + "…" : shown));
        bytes += std::ssize(shown) + 4;
      }
      if (std::ssize(answer["rows"]) == rows_max || bytes > kBytesMax) {
        answer["is_truncated"] = true;
        return answer;
      }
      answer["rows"].push_back(std::move(cells));
    }
  }
  return answer;
}

}  // namespace

service::Api::Answer AskConsole(const Session& session, const ConsoleLimits& limits, const std::stop_token& stop,
                                const std::string& query) {
  Json request = {{"query", query},
                  {"time_ms", limits.time.count()},
                  {"memory_bytes", limits.memory_bytes},
                  {"rows", limits.rows},
                  {"token", ReaderTokenIn(session.settings())}};
  for (const Option& option : Session::Options())
    request["settings"][option.name] = session.settings().All(option.name);
  const Stopwatch stopwatch;
  const ProcessResult finished = RunProcess({"/proc/self/exe", std::string(kConsoleArgument)}, request.dump(), stop);
  service::Api::Answer answer{Json::parse(finished.output, nullptr, /*allow_exceptions=*/false)};
  if (answer.result.is_discarded()) {
    answer.result = {
        {"error",
         finished.signal == SIGALRM
             ? fmt::format("the query took longer than the console's {} ms", limits.time.count())
             : fmt::format("the query was ended, perhaps as it needed more than the console's {} (--console-memory)",
                           FormatBytes(limits.memory_bytes))}};
  } else {
    answer.usage.counts = answer.result.at("usage");
  }
  answer.usage[Counter::kCpuNs] = finished.cpu_ns;
  answer.result["seconds"] = stopwatch.seconds();
  return answer;
}

void BeConsole() {
  const Stopwatch stopwatch;
  const Json request = Json::parse(std::cin);
  const ConsoleLimits limits{Millis(request.at("time_ms").get<int64_t>()), request.at("memory_bytes"),
                             request.at("rows")};
  Json answer = {{"error", "there is no query"}};
  try {
    ImposeLimits(limits);
    auto settings = request.at("settings").get<std::map<std::string, std::vector<std::string>>>();
    settings["--threads"] = {"1"};
    settings["--memory"] = {std::to_string(limits.memory_bytes)};
    const Config none;
    const Session session(Arguments(settings), none);
    std::vector<std::string> notices;
    live::Directory writers(session.environment(), request.at("token"));
    live::LiveReader reader(session.environment(), writers, [&](const std::string& text) { notices.push_back(text); });
    sql::Engine(session.environment(), reader, {}, /*is_confined=*/true)
        .Run(request.at("query"), [&](const sql::ResultSet& result) { answer = TabulateResult(result, limits.rows); });
    answer["notices"] = notices;
  } catch (const Error& error) {
    // DuckDB would advise settings that the console refuses.
    if (std::string_view(error.what()).starts_with("Out of Memory")) return;
    answer = {{"error", error.Explanation()}};
  } catch (const std::bad_alloc&) {
    return;
  }
  answer["usage"] = UsageOfLifetime(stopwatch.seconds()).counts;
  Print(JsonText(answer));
}

}  // namespace meltrun::cli
