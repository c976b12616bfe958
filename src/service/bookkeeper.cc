#include "service/bookkeeper.h"

#include "base/hash.h"
#include "base/machine.h"
#include "cost/query_shape.h"
#include "optimize/clean/cleaner.h"
#include "optimize/optimizer.h"

namespace meltrun::service {
namespace {

constexpr Millis kReadingInterval = std::chrono::seconds(2);
constexpr size_t kReadingsKept = 300;
constexpr const char* kLedgerWork = "ledger";  // The name of the account for writing the ledger.

// Memory cannot be measured for each account, so it is divided among them by their CPU time.
void ShareMemory(int64_t kib_seconds, std::map<Account, Usage>& used) {
  const auto weight = [](const auto& entry) {
    return static_cast<double>(entry.second[Counter::kCpuNs]) * (entry.first.kind == Account::kOverhead ? 1e-9 : 1);
  };
  const double weights = std::ranges::fold_left(used | std::views::transform(weight), 1e-18, std::plus());
  for (auto& entry : used)
    entry.second[Counter::kMemoryKibSeconds] +=
        std::llround(static_cast<double>(kib_seconds) * weight(entry) / weights);
}

// Optimizes and cleans the ledger table now and then, since no TableMaintainer does.
void Tidy(table::Table& ledger) {
  if (IntegerProperty(ledger.current_snapshot()->summary, "total-data-files", 0) % 32 != 0) return;
  const Properties properties = ledger.metadata().properties;
  if (optimize::Policy::Of(properties).enabled) optimize::Optimize(ledger, {.mode = optimize::Mode::kMinor});
  const auto policy = optimize::CleaningPolicy::Of(properties);
  optimize::Cleaner().Clean(ledger, policy, {.expires = policy.expires_in_background});
}

}  // namespace

Account Bookkeeper::AccountOf(const std::string& query) { return {Account::kQuery, cost::QueryShape(query)}; }

Bookkeeper::Bookkeeper(const table::Environment& environment, Writes writes,
                       std::function<void(const std::string&)> notify, Account host)
    : environment_(environment),
      writes_(writes),
      notify_(std::move(notify)),
      host_(std::move(host)),
      read_ms_(environment.clock.NowMs()),
      written_ms_(read_ms_),
      thread_(std::bind_front(&Bookkeeper::Work, this)) {}

Bookkeeper::~Bookkeeper() {
  thread_ = {};
  if (writes_ == Writes::kAlways || has_written_ || ProcessUsage()[Counter::kCommits] > 0) Write();
}

// Soon at first, so that there is something to see, and then seldom, as each write is a commit.
void Bookkeeper::Work(const std::stop_token& stop) {
  int64_t pause_ms = 30'000;
  for (int64_t due_ms = environment_.clock.NowMs() + pause_ms; SleepUnlessStopped(stop, kReadingInterval);) {
    Read();
    if (environment_.clock.NowMs() < due_ms) continue;
    Write();
    pause_ms = std::min<int64_t>(2 * pause_ms, cost::kWritePauseMsMax);
    due_ms = environment_.clock.NowMs() + pause_ms;
  }
}

void Bookkeeper::Describe(const ingest::PipelineDefinition& pipeline) {
  auto [brokers, topics, rack, others] = pipeline.connector->cost_settings();
  Label label{pipeline.owner, {pipeline.follows, pipeline.options.freshness.count(), brokers, topics, rack}};
  for (const ingest::Route& route : pipeline.routes)
    others.push_back({route.transforms.select, route.write.deletes, route.write.new_table.partition_by});
  label.settings.digest = fmt::format("{:x}", Hash64(JsonText(others)));
  const std::scoped_lock lock(mutex_);
  label.running_ms = labels_[pipeline.name].running_ms;
  labels_[pipeline.name] = std::move(label);
}

void Bookkeeper::NoteEnd(const std::string& pipeline) {
  Read();
  const std::scoped_lock lock(mutex_);
  labels_.at(pipeline).is_running = false;
}

void Bookkeeper::Charge(const Account& account, const std::string& client, const Usage& usage) {
  // Clients choose these names, so there may be any number.
  constexpr size_t kEntriesMax = 5'000;
  const std::scoped_lock lock(mutex_);
  if (unwritten_.size() < kEntriesMax || unwritten_.contains({account, client})) return Book(account, client, usage);
  Book({account.kind, "(other queries)"}, unwritten_.size() < 2 * kEntriesMax ? client : "", usage);
}

void Bookkeeper::Book(const Account& account, const std::string& client, const Usage& usage) {
  if (writes_ != Writes::kNever || account.kind != Account::kQuery) unwritten_[{account, client}] += usage;
  totals_[account.kind == Account::kQuery ? Account{account.kind, "console"} : account] += usage;
}

void Bookkeeper::Read() {
  const std::scoped_lock lock(mutex_);
  const int64_t now_ms = std::max(read_ms_, environment_.clock.NowMs());
  Reading reading{now_ms, now_ms - std::exchange(read_ms_, now_ms), ResidentBytes()};
  std::map<Account, Usage> used;
  for (const auto& [account, usage] : DrainMeters()) {
    const bool is_for_host = Account{account.kind, account.name} == Account();
    used[is_for_host ? Account{host_.kind, host_.name, account.table.empty() ? host_.table : account.table}
                     : account] += usage;
  }
  ShareMemory(reading.resident_bytes / kKiB * reading.elapsed_ms / 1000, used);
  for (const auto& [account, usage] : used) {
    Book(account, "", usage);
    reading.usage += usage;
    if (account.kind == Account::kPipeline) reading.records_of_pipeline[account.name] += usage[Counter::kRecords];
  }
  for (auto& [name, label] : labels_) {
    if (!label.is_running) continue;
    label.running_ms += reading.elapsed_ms;
    unwritten_.try_emplace({{Account::kPipeline, name}, ""});
  }
  readings_.push_back(std::move(reading));
  if (readings_.size() > kReadingsKept) readings_.pop_front();
}

std::map<Account, Usage> Bookkeeper::Totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

Budget::Spending Bookkeeper::SpendingOf(const std::string& pipeline, const cost::Prices& prices) {
  Read();
  const std::scoped_lock lock(mutex_);
  const auto pipelines = static_cast<double>(std::max<size_t>(1, labels_.size()));
  std::set<std::string> tables;
  for (const Account& account : totals_ | std::views::keys) {
    if (account.kind == Account::kPipeline && account.name == pipeline && !account.table.empty())
      tables.insert(account.table);
  }
  Budget::Spending spending;
  for (const auto& [account, usage] : totals_) {
    const double usd = prices.Of(usage).total();
    const bool is_own = account.kind == Account::kPipeline && account.name == pipeline;
    if (account.kind == Account::kOverhead && account.name == kLedgerWork) {
      // The ledger is written often at first, which says little about a month.
      const int64_t elapsed_ms = std::max(read_ms_ - started_ms_, 4 * cost::kWritePauseMsMax);
      spending.steady_per_month += usd / pipelines * cost::kMonthMs / static_cast<double>(elapsed_ms);
    } else if (account.kind == Account::kOverhead) {
      spending.other += usd / pipelines;
    } else if ((is_own || account.kind == Account::kOptimizer) && tables.contains(account.table)) {
      const size_t dot = account.table.rfind('.');
      spending.of_table[{account.table.substr(0, dot), account.table.substr(dot + 1)}] += usd;
    } else if (is_own) {
      spending.other += usd;
    }
  }
  for (const auto& [table, footprint] : footprints_) {
    if (tables.contains(table)) spending.steady_per_month += prices.PerMonth(footprint);
  }
  return spending;
}

std::deque<Bookkeeper::Reading> Bookkeeper::Readings() const {
  const std::scoped_lock lock(mutex_);
  return readings_;
}

std::vector<cost::LedgerEntry> Bookkeeper::Unwritten() const {
  const std::scoped_lock lock(mutex_);
  const auto follower = std::ranges::find_if(labels_, [](const auto& one) { return one.second.settings.follows; });
  std::vector<cost::LedgerEntry> entries;
  for (const auto& [payer, usage] : unwritten_) {
    const auto& [account, client] = payer;
    cost::LedgerEntry& entry = entries.emplace_back(written_ms_, read_ms_, account, client);
    entry.usage = usage;
    entry.settings.follows = follower != labels_.end();
    const auto label = labels_.find(account.name);
    if (account.kind != Account::kPipeline || label == labels_.end()) continue;
    entry.owner = label->second.owner;
    entry.settings = label->second.settings;
    if (entry.settings.follows) entry.settings.process = follower->first;
    if (account.table.empty()) entry.running_ms = label->second.running_ms;
  }
  return entries;
}

std::map<std::string, table::Footprint> Bookkeeper::Footprints() const {
  std::set<std::string> changed;
  for (const cost::LedgerEntry& entry : Unwritten()) {
    if (entry.usage[Counter::kCommits] > 0) changed.insert(entry.account.table);
  }
  for (const catalog::TableName& name : {catalog::LedgerName(), catalog::PipelinesTableName()})
    changed.erase(name.ToString());
  const std::vector names(std::from_range, changed);
  std::mutex mutex;
  std::map<std::string, table::Footprint> footprints;
  ForEachWaiting(names.size(), [&](size_t i) {
    try {
      const auto footprint = table::Footprint::Of({environment_, catalog::TableName::Parse(names[i])});
      const std::scoped_lock lock(mutex);
      footprints[names[i]] = footprint;
    } catch (const Error& error) {
      // Otherwise it has been dropped or damaged, and its last footprint stands.
      if (error.kind() == ErrorKind::kOutage) throw;
    }
  });
  return footprints;
}

void Bookkeeper::Forget(const std::vector<cost::LedgerEntry>& written) {
  const std::scoped_lock lock(mutex_);
  for (const cost::LedgerEntry& entry : written) {
    if (entry.account.kind == cost::kStorage) {
      footprints_[entry.account.table] = entry.footprint;
      continue;
    }
    Usage& left = unwritten_[{entry.account, entry.account.kind == Account::kQuery ? entry.owner : ""}];
    left = left - entry.usage;
    if (entry.running_ms > 0) labels_.at(entry.account.name).running_ms -= entry.running_ms;
    written_ms_ = entry.end_ms;
  }
  std::erase_if(unwritten_, [](const auto& entry) { return entry.second == Usage(); });
}

void Bookkeeper::Write() {
  if (writes_ == Writes::kNever) return;
  Read();
  const std::scoped_lock lock(ledger_mutex_);
  has_written_ = true;
  std::vector<cost::LedgerEntry> entries;
  bool may_have_landed = false;
  try {
    At("the cost was not recorded", [&] {
      const std::map<std::string, table::Footprint> footprints = Footprints();
      Read();  // Again, for the requests that those took.
      entries = Unwritten();
      for (const auto& [name, footprint] : footprints)
        entries.push_back(
            {entries[0].start_ms, entries[0].end_ms, {cost::kStorage, "", name}, {}, {}, 0, {}, footprint});
      const Charging charging({Account::kOverhead, kLedgerWork});
      table::Table ledger(environment_, catalog::LedgerName(), cost::AppendToLedger(environment_, entries));
      may_have_landed = true;
      Tidy(ledger);
    });
  } catch (const Error& error) {
    may_have_landed |= error.kind() == ErrorKind::kUncertain;
    notify_(error.what());
  }
  if (may_have_landed) Forget(entries);
}

std::vector<cost::LedgerEntry> Bookkeeper::Entries() {
  const std::scoped_lock lock(ledger_mutex_);
  const table::Table ledger(environment_, catalog::LedgerName(),
                            environment_.catalog.Load(catalog::LedgerName(), stored_version_));
  if (ledger.metadata_location() != stored_version_.value_or(catalog::TableVersion()).metadata_location) {
    const int64_t now_ms = environment_.clock.NowMs();
    stored_ = cost::ReadLedger(ledger, now_ms - cost::kUsualPeriodMs, now_ms);
    stored_version_ = ledger.version();
  }
  std::vector<cost::LedgerEntry> entries = stored_;
  entries.append_range(Unwritten());
  std::ranges::stable_sort(entries, {}, &cost::LedgerEntry::end_ms);
  return entries;
}

}  // namespace meltrun::service
