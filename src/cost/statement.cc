#include "cost/statement.h"

#include <ranges>
#include <set>

namespace meltrun::cost {
namespace {

// What a line has of some work or of stored bytes.
struct Part {
  Usage usage;
  table::Footprint footprint;
  Bill bill;
  Bill per_month;

  void AddTo(auto& sum, double share = 1) const {
    sum.usage += usage * share;
    for (const auto& [name, bytes] : table::kFootprintParts)
      sum.footprint.*bytes += std::llround(share * static_cast<double>(footprint.*bytes));
    sum.bill = sum.bill + bill * share;
    sum.per_month = sum.per_month + per_month * share;
  }
};
using Parts = std::map<std::string, Part>;

// Tells how often in a month the work of an entry would come again.
class Rates {
 public:
  Rates(std::span<const LedgerEntry> entries, int64_t until_ms) : until_ms_(until_ms) {
    for (const LedgerEntry& entry : entries) {
      for (const Key& key : {KeyOf(entry), Key("", entry.settings.follows), Key("", false)}) {
        auto& [start_ms, end_ms] = spans_.try_emplace(key, entry.start_ms, entry.end_ms).first->second;
        start_ms = std::min(start_ms, entry.start_ms);
        end_ms = std::max(end_ms, entry.end_ms);
      }
    }
  }

  double PeriodsPerMonth(const LedgerEntry& entry) const {
    const auto [start_ms, end_ms] = spans_.at(KeyOf(entry));
    // A command that took a second will not be run every second. One that follows may not have written all yet.
    const int64_t period_ms = entry.settings.follows
                                  ? std::max({int64_t{1}, end_ms - start_ms, until_ms_ - kWritePauseMsMax - start_ms})
                                  : std::max(kHourMs, until_ms_ - start_ms);
    return kMonthMs / static_cast<double>(period_ms);
  }

 private:
  using Key = std::pair<std::string, bool>;

  // A pipeline's rate counts from its own start. Other work comes now and then.
  static Key KeyOf(const LedgerEntry& entry) {
    return {entry.account.kind == Account::kPipeline ? entry.account.name : "", entry.settings.follows};
  }

  const int64_t until_ms_;
  std::map<Key, std::pair<int64_t, int64_t>> spans_;
};

// A footprint holds until the next one, whether or not a process runs meanwhile.
Parts StorageIn(std::span<const LedgerEntry> entries, const Prices& prices, int64_t until_ms) {
  Parts tables;
  std::map<std::string, int64_t> since_ms;
  const auto hold_until = [&](const std::string& name, int64_t time_ms) {
    const auto held_ms = static_cast<double>(time_ms - std::exchange(since_ms[name], time_ms));
    tables[name].bill.state += tables[name].per_month.state * held_ms / kMonthMs;
  };
  for (const LedgerEntry& entry : entries) {
    if (entry.account.kind != kStorage) continue;
    hold_until(entry.account.table, entry.start_ms);
    tables[entry.account.table].footprint = entry.footprint;
    tables[entry.account.table].per_month.state = prices.PerMonth(entry.footprint);
  }
  for (const std::string& name : tables | std::views::keys) hold_until(name, until_ms);
  return tables;
}

// Reading and decoding, under the empty name, are for all of a pipeline's tables, which pay by their rows.
void ShareAmongTables(const Parts& account, Statement::Items& tables) {
  const auto weight = [](const Part& own) { return static_cast<double>(own.usage[Counter::kRowsAdded]) + 1e-6; };
  double weights = 0;
  for (const auto& [name, own] : account) weights += name.empty() ? 0 : weight(own);
  for (const auto& [name, own] : account) {
    if (name.empty()) continue;
    own.AddTo(tables[name]);
    if (account.contains("")) account.at("").AddTo(tables[name], weight(own) / weights);
  }
}

void AddUp(const Item& item, Item& sum) {
  Part{item.usage, item.footprint, item.bill, item.per_month}.AddTo(sum);
  sum.upkeep_usd += item.upkeep_usd;
}

}  // namespace

Statement Statement::Of(std::span<const LedgerEntry> entries, const Prices& prices, int64_t until_ms) {
  if (entries.empty()) return {};
  Statement statement{std::ranges::min(entries | std::views::transform(&LedgerEntry::start_ms)),
                      std::max(until_ms, entries.back().end_ms)};
  const Rates rates(entries, statement.end_ms);
  std::map<Account, Parts> accounts;
  std::map<std::string, double> upkeep_usd;
  std::map<std::string, std::set<std::string>> writers;
  for (const LedgerEntry& entry : entries) {
    const auto& [kind, name, table] = entry.account;
    if (kind == kStorage) continue;
    Item& item = statement.of_kind[kind][name];
    // A query that several clients have run is none's own.
    item.owner =
        kind != Account::kQuery || item.usage == Usage() || item.owner == entry.owner ? entry.owner : "(several)";
    item.settings = entry.settings;
    item.running_ms += entry.running_ms;
    item.periods_per_month = rates.PeriodsPerMonth(entry);
    const Bill bill = prices.Of(entry.usage);
    const Part part{entry.usage, {}, bill, bill * item.periods_per_month};
    part.AddTo(item);
    if (kind == Account::kQuery) part.AddTo(statement.clients[entry.owner]);
    if (kind != Account::kOverhead) part.AddTo(accounts[{kind, name}][table]);
    if (table.empty()) continue;
    item.of_table[table] += entry.usage;
    if (kind == Account::kOptimizer) upkeep_usd[table] += bill.total();
    if (kind == Account::kPipeline) writers[table].insert(name);
  }
  for (const Parts& account : accounts | std::views::values) ShareAmongTables(account, statement.tables);

  Parts storage = StorageIn(entries, prices, statement.end_ms);
  for (const auto& [table, stored] : storage) {
    stored.AddTo(statement.tables[table]);
    if (!writers.contains(table)) stored.AddTo(statement.of_kind[kStorage][table]);
  }
  for (const auto& [table, names] : writers) {
    const double share = 1 / static_cast<double>(names.size());
    for (const std::string& name : names) {
      Item& pipeline = statement.of_kind[Account::kPipeline][name];
      storage[table].AddTo(pipeline, share);
      pipeline.upkeep_usd += share * upkeep_usd[table];
    }
  }

  for (const auto& [kind, items] : statement.of_kind) {
    for (const Item& item : items | std::views::values) {
      AddUp(item, statement.total);
      if (kind == Account::kQuery) AddUp(item, statement.queries);
      if (kind == Account::kPipeline) AddUp(item, statement.owners[item.owner]);
    }
  }
  return statement;
}

}  // namespace meltrun::cost
