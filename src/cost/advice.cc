#include "cost/advice.h"

#include <fmt/format.h>

#include <ranges>

#include "cost/commit_cost.h"

namespace meltrun::cost {
namespace {

using enum Counter;

double Ratio(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}
std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

// Of the table that it commits to most.
int64_t CommitRounds(const Item& pipeline) {
  int64_t rounds = 0;
  for (const Usage& own : pipeline.of_table | std::views::values) rounds = std::max(rounds, own[kCommits]);
  return rounds;
}

double LoadOf(const Item& pipeline) { return Ratio(pipeline.usage[kCpuNs] / 1'000'000, pipeline.running_ms); }

bool IsIdle(const Item& pipeline) {
  // Five minutes are the default, with which readers still get each row at once.
  constexpr int64_t kRareMs = 15 * 60'000;
  const int64_t freshness_ms = pipeline.settings.freshness_ms;
  const bool is_rare = freshness_ms >= kRareMs || 10 * CommitRounds(pipeline) * freshness_ms <= pipeline.running_ms;
  const int64_t watched_ms_min = std::clamp<int64_t>(100 * freshness_ms, 10'000, kHourMs);
  return pipeline.settings.follows && pipeline.running_ms >= watched_ms_min && LoadOf(pipeline) < 0.05 && is_rare;
}

class Advisor {
 public:
  explicit Advisor(const Prices& prices) : prices_(prices) {}

  std::vector<Advice> Review(Statement statement) && {
    const Statement::Items& pipelines = statement.of_kind[Account::kPipeline];
    for (const auto& [name, pipeline] : pipelines) {
      for (const auto rule :
           {&Advisor::Batching, &Advisor::Freshness, &Advisor::Partitions, &Advisor::Zones, &Advisor::Decoding})
        (this->*rule)(name, pipeline);
      const auto is_beside = [&](const Item& other) { return other.settings.process == pipeline.settings.process; };
      if (std::ranges::all_of(pipelines | std::views::values | std::views::filter(is_beside), IsIdle))
        Idleness(name, pipeline);
      for (const auto& [other_name, other] : pipelines) SharedTopic(name, pipeline, other_name, other);
    }
    for (const auto& [name, table] : statement.tables) {
      History(name, table);
      KeyIndex(name, table);
    }
    std::ranges::stable_sort(advice_, std::greater(), &Advice::usd_per_month);
    return std::move(advice_);
  }

 private:
  // It saves `share` of each of the counters, of which the first is the one to tell of.
  void Give(Advice advice, const Item& item, double share, std::initializer_list<Counter> counters) {
    Usage affected;
    for (const Counter counter : counters) affected[counter] = item.usage[counter];
    advice.unit = kCounterNames[static_cast<size_t>(*counters.begin())];
    advice.saved = (affected * share)[*counters.begin()];
    advice.share = share;
    advice.usd_per_month = prices_.Of(affected).total() * share * item.periods_per_month;
    advice_.push_back(std::move(advice));
  }

  void Batching(const std::string& name, const Item& item) {
    const Usage& usage = item.usage;
    const auto packed_bytes =
        std::llround(Ratio(usage[kRebatchedBytes], usage[kSampledBytes]) * static_cast<double>(usage[kRecordBytes]));
    const double share = 1 - Ratio(packed_bytes, usage[kBrokerBytes]);
    // Far more bytes than tiny batches could explain are those of waiting, or of records that no route wants.
    const bool is_explained = usage[kBrokerBytes] <= 2 * (usage[kRecordBytes] + 100 * usage[kRecords]);
    if (usage[kRecordBytes] < kMiB || packed_bytes == 0 || !is_explained || share < 0.5) return;
    Give({"producer-batching", name,
          fmt::format("The brokers sent {} for {} of records. In large, compressed batches those would take {}.",
                      FormatBytes(usage[kBrokerBytes]), FormatBytes(usage[kRecordBytes]), FormatBytes(packed_bytes)),
          "compression.type", "In the producers, set compression.type=zstd, linger.ms=250 and batch.size=1048576.", "",
          "zstd"},
         item, share, {kBrokerBytes, kCrossZoneBytes});
  }

  void Freshness(const std::string& name, const Item& item) {
    const int64_t freshness_ms = item.settings.freshness_ms;
    const int64_t rounds = CommitRounds(item);
    if (!item.settings.follows || freshness_ms >= 60'000 || rounds < 10) return;
    const int64_t period_ms = item.running_ms / rounds;
    const int64_t commit_bytes = item.usage[kFileBytesAdded] / item.usage[kCommits];
    const Millis from(freshness_ms);
    const Millis to = 6 * from;
    const CommitCost relative{.usd_per_round = 1, .gap = Millis(period_ms) - from};
    const double share = 1 - relative.PerMonth(to) / relative.PerMonth(from);
    const bool is_by_time = Ratio(period_ms, freshness_ms) >= 0.8;
    if (commit_bytes >= 4 * kMiB || !is_by_time || share < 0.5) return;
    Give({"freshness", name,
          fmt::format("It commits every {:.1f} s and writes only {} each time, with {:.1f} PUT requests.",
                      Ratio(period_ms, 1000), FormatBytes(commit_bytes),
                      Ratio(item.usage[kPutRequests], item.usage[kCommits])),
          "freshness",
          fmt::format("Raise freshness from {} to {}, if other engines can wait that long. meltrun's own readers do "
                      "not wait for commits.",
                      FormatDuration(from), FormatDuration(to)),
          FormatDuration(from), FormatDuration(to)},
         item, share, {kPutRequests, kGetRequests, kStatePutRequests, kStateGetRequests});
  }

  void Partitions(const std::string& name, const Item& item) {
    constexpr int64_t kFilesAimedAt = 4;
    for (const auto& [table, own] : item.of_table) {
      const int64_t files = own[kFilesAdded];
      if (own[kCommits] < 3 || files < 20 * own[kCommits] || own[kFileBytesAdded] >= 4 * kMiB * files) continue;
      Give({"partitions", name,
            fmt::format("Each commit to {} writes {:.0f} files of {}, as each partition that it touches takes one.",
                        table, Ratio(files, own[kCommits]), FormatBytes(own[kFileBytesAdded] / files)),
            "partition_by",
            fmt::format("Partition it so that a commit touches about {}: fewer buckets, or a coarser time. Change "
                        "partition_by, and run meltrun table set {} partition-by=... To skip files by other columns, "
                        "sort by them.",
                        kFilesAimedAt, table)},
           item, Ratio(files - kFilesAimedAt * own[kCommits], item.usage[kPutRequests]), {kPutRequests});
    }
  }

  void Zones(const std::string& name, const Item& item) {
    const double share = Ratio(item.usage[kCrossZoneBytes], item.usage[kBrokerBytes]);
    if (item.usage[kCrossZoneBytes] < kMiB || share < 0.1) return;
    const std::string& rack = item.settings.rack;
    Give({"cross-zone", name,
          fmt::format("{}{} of the bytes from brokers ({}) came from {}.", rack.empty() ? "At least " : "",
                      Percent(share), FormatBytes(item.usage[kCrossZoneBytes]),
                      rack.empty() ? "another zone" : "outside " + rack),
          "client.rack",
          fmt::format("{} The brokers need a replica there, and replica.selector.class set to "
                      "org.apache.kafka.common.replica.RackAwareReplicaSelector.",
                      rack.empty() ? "Set Kafka's client.rack to this machine's zone."
                                   : "Check that client.rack is this machine's zone, spelled as in broker.rack.")},
         item, 1, {kCrossZoneBytes});
  }

  // It is the lesser reader that is told. One with a table of the other's is that one under a new name.
  void SharedTopic(const std::string& name, const Item& item, const std::string& other_name, const Item& other) {
    const auto topic = std::ranges::find_first_of(item.settings.topics, other.settings.topics);
    const auto is_shared = [&](const std::string& table) { return other.of_table.contains(table); };
    if (topic == item.settings.topics.end() || item.settings.brokers != other.settings.brokers ||
        std::pair(item.usage[kBrokerBytes], name) >= std::pair(other.usage[kBrokerBytes], other_name) ||
        item.usage[kRecords] == 0 || std::ranges::any_of(item.of_table | std::views::keys, is_shared) ||
        std::ranges::any_of(advice_,
                            [&](const Advice& one) { return one.id == "shared-topic" && one.subject == name; }))
      return;
    const auto is_read_twice = [&](const std::string& one) {
      return std::ranges::contains(other.settings.topics, one);
    };
    Give({"shared-topic", name,
          fmt::format("It fetched {}, and pipeline {} fetches {} too.", FormatBytes(item.usage[kBrokerBytes]),
                      other_name, *topic),
          "route", "Make one pipeline with a [[pipeline.route]] for each table, which fetches each record once."},
         item, Ratio(std::ranges::count_if(item.settings.topics, is_read_twice), std::ssize(item.settings.topics)),
         {kBrokerBytes, kCrossZoneBytes});
  }

  void Decoding(const std::string& name, const Item& item) {
    const Usage& usage = item.usage;
    const double share = Ratio(usage[kJsonDecodeNs], usage[kCpuNs]);
    if (usage[kRecordBytes] < 64 * kMiB || usage[kRecords] == 0 || share < 0.5) return;
    Give({"json-decoding", name,
          fmt::format("Decoding JSON takes {} of its CPU time, at {} a record.", Percent(share),
                      FormatBytes(usage[kRecordBytes] / usage[kRecords])),
          "select",
          "Name only the columns that you need with select, or send less: no schema in each message, or Avro. The "
          "estimate is for half of the decoding."},
         item, share / 2, {kCpuNs});
  }

  void Idleness(const std::string& name, const Item& item) {
    Give({"idle", name,
          fmt::format("In {} it made {} and used {:.1f}% of a core, while it held its memory.",
                      FormatDuration(Millis(item.running_ms)), Counted(CommitRounds(item), "commit"),
                      100 * LoadOf(item)),
          "--once", "Start meltrun run --once on a schedule, like every 15 minutes, in place of a process that stays."},
         item, 1 - LoadOf(item), {kMemoryKibSeconds});
  }

  void GiveOnState(Advice advice, const table::Footprint& freed, double share) {
    advice.unit = "stored_bytes";
    advice.saved = freed.in_store() + freed.key_index_bytes;
    advice.share = share;
    advice.usd_per_month = prices_.PerMonth(freed);
    advice_.push_back(std::move(advice));
  }

  void History(const std::string& name, const Item& item) {
    const table::Footprint& footprint = item.footprint;
    if (footprint.history_bytes < 16 * kMiB || footprint.history_bytes < 3 * footprint.data_bytes) return;
    const int64_t freed_bytes = footprint.history_bytes - footprint.data_bytes;
    GiveOnState({"state", name,
                 fmt::format("Old snapshots keep {}, and the table itself is {}.", FormatBytes(footprint.history_bytes),
                             FormatBytes(footprint.data_bytes)),
                 "history.expire.max-snapshot-age-ms",
                 "Lower history.expire.max-snapshot-age-ms until the history is about as large as the table, or run "
                 "meltrun clean --older-than."},
                {.history_bytes = freed_bytes}, Ratio(freed_bytes, footprint.in_store()));
  }

  void KeyIndex(const std::string& name, const Item& item) {
    const int64_t bytes = item.footprint.key_index_bytes;
    const int64_t rows = item.usage[kRowsAdded];
    const int64_t rewritten = item.usage[kRowsReplaced];
    if (bytes < 16 * kMiB || rows < 100'000 || Ratio(rewritten, rows) >= 0.001) return;
    GiveOnState({"state", name,
                 fmt::format("Its key index takes {}, and found an older row for {} of the {} written.",
                             FormatBytes(bytes), FormatCount(rewritten), Counted(rows, "row")),
                 "deletes",
                 "Use deletes = \"equality\", which needs no index, and delete the folder keys in the cache folder. If "
                 "keys never repeat, write_mode = \"append\" is cheaper still.",
                 "position", "equality"},
                {.key_index_bytes = bytes}, Ratio(bytes, bytes + item.footprint.in_store()));
  }

  const Prices& prices_;
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> Advise(std::span<const LedgerEntry> entries, const Prices& prices, int64_t until_ms) {
  std::map<std::string, bool> is_dropped;
  for (const LedgerEntry& entry : entries) {
    if (entry.account.kind == kStorage) is_dropped[entry.account.table] = entry.footprint == table::Footprint();
  }
  std::map<std::string, const LedgerEntry*> latest;
  std::map<std::string, bool> is_gone;
  for (const LedgerEntry& entry : entries) {
    const auto& [kind, name, table] = entry.account;
    if (kind != Account::kPipeline) continue;
    latest[name] = &entry;
    if (!table.empty()) is_gone.try_emplace(name, true).first->second &= is_dropped[table];
  }
  std::vector<LedgerEntry> current;
  std::ranges::copy_if(entries, std::back_inserter(current), [&](const LedgerEntry& entry) {
    if (entry.account.kind != Account::kPipeline) return entry.account.kind == kStorage;
    const LedgerEntry& last = *latest.at(entry.account.name);
    return entry.settings == last.settings && entry.end_ms > last.end_ms - kDayMs &&
           last.end_ms > until_ms - 7 * kDayMs && !is_gone[entry.account.name];
  });
  return Advisor(prices).Review(Statement::Of(current, prices, until_ms));
}

}  // namespace meltrun::cost
