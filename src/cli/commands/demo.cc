#include <cerrno>

#include "base/machine.h"
#include "base/meter.h"
#include "base/units.h"
#include "cli/listening.h"
#include "cli/live_demo.h"
#include "cli/live_options.h"
#include "cli/live_shop.h"
#include "cli/optimizing.h"
#include "cli/row_output.h"
#include "cli/serving.h"
#include "cli/session.h"
#include "cli/shop.h"
#include "cli/terminal.h"
#include "connectors/records/record_feed.h"
#include "decode/schemas.h"
#include "live/directory.h"
#include "live/live_reader.h"
#include "pipeline/commit_loop.h"
#include "sql/engine.h"

namespace meltrun::cli {
namespace {

constexpr int64_t kCommits = 40;
constexpr const char* kTable = "demo.orders";
constexpr const char* kDemoMark = "meltrun.demo";
constexpr const char* kQuery =
    "select status, count(*) as orders, sum(total) as revenue from demo.orders group by 1 order by 1";

void RequireNoTableOfTheirs(const Session& session, const char* name) {
  const auto version = session.environment().catalog.Load(catalog::TableName::Parse(name), std::nullopt);
  if (version && !version->metadata->properties.contains(kDemoMark))
    throw Error(fmt::format("{} is a table of yours, and the demo would overwrite it", name),
                "Give the demo another --warehouse.");
}

class Demo {
 public:
  Demo(Session& session, service::Bookkeeper& bookkeeper, int64_t events)
      : session_(session),
        bookkeeper_(bookkeeper),
        name_(catalog::TableName::Parse(kTable)),
        table_(session.environment(), name_, session.environment().catalog.Load(name_, std::nullopt)),
        events_(events),
        shop_(std::make_shared<ShopSource>(events)) {}

  void Run() {
    Step("ingest", fmt::format("1. Stream {} from a generated shop into {}", Counted(events_, "change event"), kTable),
         [&] { return Ingest(); });
    Step("query_before", fmt::format("2. Query it as it is, merging the deletes on read\n   {}", kQuery),
         [&] { return Query(); });
    Step("optimize", "3. Optimize it",
         [&] { return OptimizeWithProgress(table_, {.mode = optimize::Mode::kFull}).work.Describe(); });
    Step("query_after", "4. Query it again", [&] { return Query(); });
    Step("live", fmt::format("5. Read rows of {} before they are committed", LiveDemo::kTable),
         [&] { return ReadLive(); });
    if (session_.wants_json())
      return PrintJson({{"table", kTable},
                        {"events", events_},
                        {"steps", steps_},
                        {"live", live_},
                        {"peak_memory_bytes", PeakMemoryBytes()}});
    const std::string command = fmt::format("{} --warehouse {}", program_invocation_name, session_.warehouse());
    Print(
        fmt::format("Peak memory was {0}. The table is plain Iceberg, and yours to try:\n"
                    "  {1} sql \"from {2} limit 5\"\n  {1} table show {2}\n",
                    FormatBytes(PeakMemoryBytes()), command, kTable));
  }

 private:
  void Say(const std::string& text) const {
    if (!session_.wants_json()) Print(text);
  }

  // `work` returns what it did, in words.
  void Step(const char* name, const std::string& heading, const std::function<std::string()>& work) {
    Say(heading + "\n");
    const Usage before = ProcessUsage();
    const Stopwatch stopwatch;
    const std::string outcome = work();
    const Usage used = ProcessUsage() - before;
    const Json& step = steps_[name] = {{"seconds", stopwatch.seconds()},
                                       {"cpu_seconds", static_cast<double>(used[Counter::kCpuNs]) / 1e9},
                                       {"requests", used.store_requests()},
                                       {"bytes_read", used[Counter::kBytesRead]},
                                       {"bytes_written", used[Counter::kBytesWritten]}};
    Say(fmt::format("   {}\n   {:.3f} s, {:.3f} CPU s, {}, {} read, {} written\n\n", outcome,
                    step["seconds"].get<double>(), step["cpu_seconds"].get<double>(),
                    Counted(step["requests"], "store request"), FormatBytes(step["bytes_read"]),
                    FormatBytes(step["bytes_written"])));
  }

  std::string Ingest() {
    ProgressLine progress;
    const table::Environment& environment = table_.environment();
    const ingest::Route route{.table = ingest::TableTemplate::Parse(kTable),
                              .write = {.new_table = {.properties = {{kDemoMark, "true"}}}}};
    ingest::RecordRoute records{route};
    records.decode = {.key = {"id"},
                      .declared = ingest::Columns::Declared(ShopSource::kSchema),
                      .schemas = std::make_shared<ingest::Schemas>(ingest::Schemas::Options(), environment.clock)};
    const ingest::PipelineOptions options{
        .commit_rows = (events_ + kCommits - 1) / kCommits,
        .on_progress =
            [&](int64_t records, int64_t) {
              progress.Update([&] { return fmt::format("   {}%", 100 * records / events_); });
            },
    };
    ingest::DestinationSet destinations(environment, kTable, {route});
    ingest::Report report;
    ingest::FeedContext context{environment, destinations, options, /*follows=*/false, report};
    ingest::RecordFeed feed(context, {records}, shop_, {});
    RunFeed(feed, context);
    table_.Refresh();
    return fmt::format("inserts, updates and deletes, in {}", Counted(report.commits, "commit"));
  }

  std::string Query() {
    std::map<std::string, std::pair<int64_t, int64_t>> answer;
    engine_.Run(kQuery, [&](const sql::ResultSet& result) {
      const auto next = [&] {
        BatchPtr batch = result.next();
        for (int64_t row = 0; batch && row < batch->num_rows(); ++row) {
          answer[std::string(BytesAt(*batch->column(0), row))] = {
              As<arrow::Int64Array>(*batch->column(1)).Value(row),
              static_cast<int64_t>(DecimalAt(*batch->column(2), row))};
        }
        return batch;
      };
      Say("\n");
      if (!session_.wants_json()) PrintRows(RowFormat::kTable, result.row, session_.environment().pool, next);
      while (session_.wants_json() && next()) continue;
      Say("\n");
    });
    Invariant(answer == shop_->Ledger());
    return "the same as the shop's own books";
  }

  std::string ReadLive() {
    const LiveDemo demo = LiveDemo::Run(session_, bookkeeper_, engine_, kDemoMark);
    const double eager_usd = demo.cost.PerMonth(std::chrono::seconds(1));
    const double lazy_usd = demo.cost.PerMonth(LiveDemo::kFreshness);
    live_ = {{"rows", demo.rows},
             {"slowest_seconds", demo.slowest_seconds},
             {"commits", demo.commits},
             {"usd_per_month", lazy_usd},
             {"usd_per_month_by_commits", eager_usd}};
    return fmt::format(
        "a query had each of {} within {:.2f} s, after {}\n"
        "   on S3, a commit every {} costs ${:.2f} a month, and one every second would cost ${:.2f}",
        Counted(demo.rows, "row"), demo.slowest_seconds, Counted(demo.commits, "commit"),
        FormatDuration(LiveDemo::kFreshness), lazy_usd, eager_usd);
  }

  Session& session_;
  service::Bookkeeper& bookkeeper_;
  catalog::TableName name_;
  table::Table table_;
  int64_t events_;
  std::shared_ptr<ShopSource> shop_;
  live::Directory writers_{session_.environment(), ReaderTokenIn(session_.settings())};
  // The demo's pipeline takes a moment to start, which is not worth a notice.
  live::LiveReader reader_{session_.environment(), writers_, [](const std::string&) {}};
  sql::Engine engine_{session_.environment(), reader_};
  Json live_;
  Json steps_;
};

void RunDemo(Session& session, const Arguments& arguments) {
  const bool serves = arguments.Flag("--serve");
  const int64_t events = std::max<int64_t>(100, arguments.Positive("--events", serves ? 5'000 : 2'000'000));
  RequireNoTableOfTheirs(session, kTable);
  if (!serves) {
    RequireNoTableOfTheirs(session, LiveDemo::kTable);
    service::Bookkeeper bookkeeper = session.KeepBooks({Account::kPipeline, "demo"});
    return Demo(session, bookkeeper, events).Run();
  }
  RequireNoTableOfTheirs(session, LiveShop::kClicksTable);
  const LiveShop shop(session.environment().spill_folder, events, kDemoMark);
  Serve(session, Config(shop.config_path()));
}

}  // namespace

Command DemoCommand() {
  return {
      .name = "demo",
      .summary = "Stream a generated shop's changes into demo.orders, query, optimize, and read rows live.",
      .examples = "  meltrun demo\n  meltrun demo --serve",
      .options = {{"--events", "N", "How many changes to generate (default: 2000000, or 5000 before it serves)"},
                  {"--serve", "", "Keep the shop open, and show it on the dashboard until stopped"}},
      .settings = ListeningOptionList(),
      .run = RunDemo,
  };
}

}  // namespace meltrun::cli
