#include "cost/report.h"

#include <ranges>

#include "base/datetime.h"
#include "cost/advice.h"

namespace meltrun::cost {
namespace {

Json Per(double amount, int64_t count, double unit) {
  return count > 0 ? Json(amount * unit / static_cast<double>(count)) : Json();
}

Json ToJson(const Bill& bill) {
  Json json;
  for (const auto& [dimension, usd] : bill.dimensions()) json[dimension] = usd;
  json["usd"] = bill.total();
  return json;
}

Json ToJson(const std::string& name, const Item& item) {
  using enum Counter;
  const Usage& usage = item.usage;
  const int64_t source_bytes = usage[kRecordBytes] + usage[kDatabaseBytes];
  Json json = {{"name", name}, {"owner", item.owner.empty() ? Json() : Json(item.owner)}};
  json.update(ToJson(item.bill));
  json.update(
      {{"dominant", std::ranges::max(item.bill.dimensions(), {}, &std::pair<const char*, double>::second).first},
       {"usd_per_month", item.per_month.total()},
       {"per_month", ToJson(item.per_month)},
       {"usd_per_million_records", Per(item.bill.total(), usage[kRecords], 1e6)},
       {"requests_per_gib", Per(static_cast<double>(usage.store_requests()), source_bytes, kGiB)},
       {"upkeep_usd", item.upkeep_usd},
       {"cpu_hours", static_cast<double>(usage[kCpuNs]) / 3600e9},
       {"memory_gib_hours", static_cast<double>(usage[kMemoryKibSeconds]) / kMiB / 3600},
       {"tables", std::vector(std::from_range, item.of_table | std::views::keys)},
       {"usage", cost::ToJson(usage)}});
  for (const auto& [part_name, part] : table::kFootprintParts) json["stored"][part_name] = item.footprint.*part;
  return json;
}

// The dearest first.
Json ToJson(const Statement::Items& items) {
  std::vector<Json> list;
  for (const auto& [name, item] : items) list.push_back(ToJson(name, item));
  std::ranges::stable_sort(list, std::greater(), [](const Json& item) { return item["usd"].get<double>(); });
  return list;
}

Json ToJson(const Advice& advice) {
  return {{"id", advice.id},
          {"subject", advice.subject},
          {"evidence", advice.evidence},
          {"setting", advice.setting},
          {"from", advice.from.empty() ? Json() : Json(advice.from)},
          {"to", advice.to.empty() ? Json() : Json(advice.to)},
          {"change", advice.change},
          {"saving",
           {{"amount", advice.saved},
            {"unit", advice.unit},
            {"share", advice.share},
            {"usd_per_month", advice.usd_per_month}}}};
}

// Without storage, which no hour is to blame for.
Json Timeline(const std::vector<LedgerEntry>& entries, const Prices& prices, int64_t step_ms) {
  std::map<int64_t, Usage> steps;
  for (const LedgerEntry& entry : entries) {
    if (entry.account.kind != kStorage) steps[entry.end_ms / step_ms * step_ms] += entry.usage;
  }
  Json timeline = Json::array();
  for (const auto& [time_ms, usage] : steps)
    timeline.emplace_back(Json{{"from", FormatInstant(time_ms)}}).update(ToJson(prices.Of(usage)));
  return timeline;
}

}  // namespace

Json ToJson(const Usage& usage) {
  Json json;
  for (const auto& [name, count] : std::views::zip(kCounterNames, usage.counts)) json[name] = count;
  return json;
}

Json ReportOf(const std::vector<LedgerEntry>& entries, const Prices& prices, int64_t until_ms) {
  Statement statement = Statement::Of(entries, prices, until_ms);
  const auto instant = [&](int64_t time_ms) { return entries.empty() ? Json() : Json(FormatInstant(time_ms)); };
  const bool is_daily = statement.end_ms - statement.start_ms > kDayMs;
  Json report = {{"is_estimate", true},
                 {"from", instant(statement.start_ms)},
                 {"until", instant(statement.end_ms)},
                 {"total", ToJson("total", statement.total)},
                 {"pipelines", ToJson(statement.of_kind[Account::kPipeline])},
                 {"optimizer_groups", ToJson(statement.of_kind[Account::kOptimizer])},
                 {"queries", ToJson(statement.of_kind[Account::kQuery])},
                 {"all_queries", ToJson("queries", statement.queries)},
                 {"clients", ToJson(statement.clients)},
                 {"overhead", ToJson(statement.of_kind[Account::kOverhead])},
                 {"other_storage", ToJson(statement.of_kind[kStorage])},
                 {"tables", ToJson(statement.tables)},
                 {"owners", ToJson(statement.owners)},
                 {"advice", Json::array()},
                 {"timeline_step", is_daily ? "day" : "hour"},
                 {"timeline", Timeline(entries, prices, is_daily ? kDayMs : kHourMs)},
                 {"prices", {{"note", prices.note}}}};
  for (const Advice& advice : Advise(entries, prices, until_ms)) report["advice"].push_back(ToJson(advice));
  for (const PriceName& one : kPriceNames) report["prices"][one.name] = prices.*one.price;
  return report;
}

}  // namespace meltrun::cost
