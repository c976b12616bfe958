#include "cli/prices.h"
#include "cli/snapshots.h"
#include "cli/terminal.h"
#include "cost/report.h"

namespace meltrun::cli {
namespace {

// A short run costs millionths, so small amounts keep two digits.
std::string Dollars(const Json& amount) {
  if (amount.is_null()) return "";
  const double usd = amount;
  if (usd < 1e-9) return "$0";
  return fmt::format("${:.{}f}", usd, std::max(2, 1 - static_cast<int>(std::floor(std::log10(usd)))));
}

void PrintBills(const std::string& heading, const std::vector<std::pair<std::string, Json>>& items) {
  const bool has_owners = heading == "pipeline";
  std::vector<TextTable::Column> columns = {
      {heading},          {"owner"},       {"compute", true}, {"state", true},        {"network", true},
      {"sink", true},     {"total", true}, {"dominant"},      {"requests/GiB", true}, {"per 1M records", true},
      {"per month", true}};
  if (!has_owners) columns.erase(columns.begin() + 1);
  TextTable table(std::move(columns));
  for (const auto& [name, item] : items) {
    const Json& requests = item["requests_per_gib"];
    std::vector<std::string> cells = {name,
                                      OptionalMember<std::string>(item, "owner").value_or(""),
                                      Dollars(item["compute"]),
                                      Dollars(item["state"]),
                                      Dollars(item["network"]),
                                      Dollars(item["sink"]),
                                      Dollars(item["usd"]),
                                      item["dominant"],
                                      requests.is_null() ? "" : FormatCount(std::llround(requests.get<double>())),
                                      Dollars(item["usd_per_million_records"]),
                                      Dollars(item["usd_per_month"])};
    if (!has_owners) cells.erase(cells.begin() + 1);
    table.Add(std::move(cells));
  }
  table.Flush();
}

void PrintAdvice(const Json& advice) {
  const Json& saving = advice["saving"];
  static const Properties kUnits = {
      {"broker_bytes", "the bytes from brokers"}, {"cross_zone_bytes", "the bytes across zones"},
      {"put_requests", "its PUT requests"},       {"cpu_ns", "its CPU time"},
      {"memory_kib_seconds", "its memory hours"}, {"stored_bytes", "its stored bytes"}};
  Print(fmt::format("\n{} ({}): {}\n  {}\n  That saves about {:.0f}% of {}, and {} a month.\n",
                    advice["subject"].get<std::string>(), advice["id"].get<std::string>(),
                    advice["evidence"].get<std::string>(), advice["change"].get<std::string>(),
                    100 * saving["share"].get<double>(), kUnits.at(saving["unit"].get<std::string>()),
                    Dollars(saving["usd_per_month"])));
}

void RunCost(Session& session, const Arguments& arguments) {
  const cost::Prices prices = PricesOf(session);
  if (arguments.Flag("--show-prices")) return Print(PricesText(prices));
  const table::Environment& environment = session.environment();
  const int64_t until_ms = arguments.Parsed("--until", ParseInstantMs).value_or(environment.clock.NowMs());
  const int64_t from_ms = arguments.Parsed("--from", ParseInstantMs).value_or(until_ms - cost::kUsualPeriodMs);
  if (from_ms >= until_ms) throw Error::Usage("--from must be before --until, which is now unless it is given");
  const auto list = arguments.Choice<std::string>("--by", {{"pipeline", "pipelines"},
                                                           {"table", "tables"},
                                                           {"owner", "owners"},
                                                           {"group", "optimizer_groups"},
                                                           {"query", "queries"},
                                                           {"client", "clients"}});
  const table::Table ledger(environment, catalog::LedgerName(),
                            environment.catalog.Load(catalog::LedgerName(), std::nullopt));
  const Json report = cost::ReportOf(cost::ReadLedger(ledger, from_ms, until_ms), prices,
                                     std::min(until_ms, environment.clock.NowMs()));
  if (session.wants_json()) return PrintJson(report);
  if (report["from"].is_null())
    return Print("nothing is recorded for this period; ingest, run, optimize and clean record what they cost\n");

  std::vector<std::pair<std::string, Json>> items;
  const auto add = [&](const std::string& member, const std::string& prefix) {
    for (const Json& item : report[member]) {
      const std::string name = item["name"];
      items.emplace_back(prefix + (name.empty() ? "(none)" : name), item);
    }
  };
  add(list, "");
  if (list == "pipelines" || list == "owners") {
    for (const auto& [member, prefix] :
         {std::pair("optimizer_groups", "optimizer "), std::pair("overhead", "overhead: "),
          std::pair("other_storage", "storage of ")})
      add(member, prefix);
    if (!report["queries"].empty()) items.emplace_back("queries", report["all_queries"]);
    items.emplace_back("total", report["total"]);
  }
  PrintBills(arguments.Text("--by", "pipeline"), items);
  Print(fmt::format(
      "\nEstimates for {} to {}, at {}.\nA month is 730 hours at that rate, with commands run at most hourly.{}\n",
      report["from"].get<std::string>(), report["until"].get<std::string>(), prices.note,
      session.local_warehouse().empty() ? "" : "\nLocal files are priced as if they were on S3."));
  std::ranges::for_each(report["advice"], PrintAdvice);
}

}  // namespace

Command CostCommand() {
  return {
      .name = "cost",
      .summary = "Estimate what each pipeline costs and why, and advise how to spend less.",
      .examples =
          "  meltrun cost\n  meltrun cost --from 2025-06-01 --until 2025-07-01 --by owner\n"
          "  meltrun cost --show-prices > prices.toml",
      .options = {{"--from", "TIME", "The start of the period (default: 30 days before its end)"},
                  {"--until", "TIME", "Its end (default: now)"},
                  {"--by", "WHAT", "pipeline (default), table, owner, group, query or client"},
                  {"--show-prices", "", "Only print the prices, as a file to edit"}},
      .settings = {PricesOption()},
      .run = RunCost,
  };
}

}  // namespace meltrun::cli
