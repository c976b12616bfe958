#include <unistd.h>

#include <iostream>

#include "cli/live_options.h"
#include "cli/row_output.h"
#include "cli/session.h"
#include "cli/shell.h"
#include "cli/terminal.h"
#include "live/directory.h"
#include "live/live_reader.h"
#include "sql/engine.h"

namespace meltrun::cli {
namespace {

void Execute(sql::Engine& engine, const std::string& statements, RowFormat format, ThreadPool& pool) {
  ProgressLine progress;
  engine.on_progress = nullptr;
  if (progress.is_visible()) {
    engine.on_progress = [&](double share) {
      progress.Update([&] { return fmt::format("{:.0f}%", 100 * std::max(0.0, share)); });
    };
  }
  engine.Run(statements, [&](const sql::ResultSet& result) {
    if (format != RowFormat::kTable ||
        result.row.ChildNames() != std::vector<std::string>{"explain_key", "explain_value"}) {
      return PrintRows(format, result.row, pool, result.next);
    }
    // A plan is a drawing of many lines.
    while (const BatchPtr batch = result.next()) {
      for (int64_t row = 0; row < batch->num_rows(); ++row) Print(BytesAt(*batch->column(1), row));
    }
  });
}

void RunSql(Session& session, const Arguments& arguments) {
  const RowFormat format = ChooseFormat(arguments, session.wants_json());
  const table::Environment& environment = session.environment();
  const service::Bookkeeper bookkeeper =
      session.KeepBooks(service::Bookkeeper::AccountOf(arguments.Text("QUERY", "(shell)")));
  live::Directory writers(environment, ReaderTokenIn(session.settings()));
  live::LiveReader reader(environment, writers, PrintNotice);
  sql::Engine engine(environment, reader, ReadModeIn(arguments));
  const auto execute = [&](const std::string& text) { Execute(engine, text, format, environment.pool); };
  if (arguments.Has("QUERY")) return execute(arguments.Text("QUERY"));
  if (isatty(STDIN_FILENO) == 1) return RunShell(execute, [&] { engine.Interrupt(); });
  execute({std::istreambuf_iterator<char>(std::cin), {}});
}

}  // namespace

Command SqlCommand() {
  return {
      .name = "sql",
      .summary = "Query the tables with DuckDB's SQL.",
      .examples =
          "  meltrun sql \"select status, count(*) from shop.orders group by 1\"\n"
          "  meltrun sql \"from shop.orders where total > 100\" --format parquet > large.parquet",
      .options = WithReadModeOptions(
          {{"QUERY", "", "One or more statements (default: a shell, or those on standard input)"}, FormatOption()}),
      .settings = ReaderTokenOptions(),
      .run = RunSql,
  };
}

}  // namespace meltrun::cli
