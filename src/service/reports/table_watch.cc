#include "service/reports/table_watch.h"

#include "optimize/optimizer.h"
#include "service/reports/table_report.h"
#include "table/listings.h"

namespace meltrun::service {

void TableWatch::ForEach(const std::vector<catalog::TableName>& names, const std::function<void(Watched&)>& visit,
                         const std::function<void(const catalog::TableName&, const Error&)>& on_failure) {
  constexpr int64_t kKeptMs = 5 * 60'000;
  const std::scoped_lock lock(mutex_);
  const int64_t now_ms = environment_.clock.NowMs();
  const catalog::Catalog::Loader load = environment_.catalog.Pin(/*lasts=*/false);
  for (const catalog::TableName& name : names) {
    try {
      At(name.ToString(), [&] {
        Watched& watched = watched_.try_emplace(name, environment_, name).first->second;
        std::optional<catalog::TableVersion> version = load(name, watched.table.version());
        if (!version) return;
        if (version->metadata_location != watched.table.metadata_location()) watched.summary = nullptr;
        watched.table.MoveTo(*std::move(version));
        watched.asked_ms = now_ms;
        visit(watched);
      });
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kOutage) throw;
      on_failure(name, error);
    }
  }
  std::erase_if(watched_, [&](const auto& entry) { return entry.second.asked_ms < now_ms - kKeptMs; });
}

const Json& TableWatch::SummaryOf(Watched& watched) {
  if (!watched.summary.is_null()) return watched.summary;
  table::Table& table = watched.table;
  std::set<std::string> notices;
  const Notify notify = [&](const std::string& notice) { notices.insert(notice); };
  const optimize::Policy policy = PolicyOrDefault(table.metadata(), notify);
  Json summary = FactsOf(table);
  summary.update(ConditionOf(table, notify));
  optimize::Work due;
  try {
    if (policy.enabled) due = optimize::Optimize(table, {.is_asked_for = false, .dry_run = true}).work;
  } catch (const Error& error) {
    notify(error.what());
  }
  summary.update({{"group", policy.group},
                  {"quota", policy.quota},
                  {"is_self_optimizing", policy.enabled},
                  {"backlog_files", due.data_files_removed + due.data_files_converted + due.delete_files_removed},
                  {"backlog_bytes", due.bytes_read},
                  {"notices", notices}});
  return watched.summary = std::move(summary);
}

std::vector<std::shared_ptr<table::Table>> TableWatch::Load(const std::vector<catalog::TableName>& names) {
  std::vector<std::shared_ptr<table::Table>> tables;
  const auto copy = [&](const Watched& one) {
    tables.push_back(std::make_shared<table::Table>(environment_, one.table.name(), one.table.version()));
  };
  ForEach(names, copy, [](const catalog::TableName&, const Error&) {});
  return tables;
}

Json TableWatch::Summaries(const std::vector<catalog::TableName>& names) {
  Json summaries = Json::array();
  ForEach(
      names, [&](Watched& one) { summaries.push_back(SummaryOf(one)); },
      [&](const catalog::TableName& name, const Error& error) {
        summaries.push_back({{"table", name.ToString()}, {"error", error.what()}});
      });
  return summaries;
}

Json TableWatch::Details(const catalog::TableName& name) {
  constexpr size_t kListedMax = 200;
  Json details;
  const auto describe = [&](Watched& one) {
    details = SummaryOf(one);
    const iceberg::TableMetadata& metadata = one.table.metadata();
    const Json partitions = PartitionsOf(one.table);
    const Json snapshots = table::SnapshotListing(metadata);
    details.update({{"columns", ColumnsOf(metadata)},
                    {"properties", SettingsOf(metadata)},
                    {"partition_count", partitions.size()},
                    {"partitions", Json::array()},
                    {"latest_snapshots", Json::array()}});
    for (size_t i = 0; i < kListedMax; ++i) {
      if (i < partitions.size()) details["partitions"].push_back(partitions[i]);
      if (i < snapshots.size())
        details["latest_snapshots"].push_back(OtherMembers(snapshots[snapshots.size() - 1 - i], {"summary"}));
    }
  };
  ForEach({name}, describe, [](const catalog::TableName&, const Error& error) { throw Error(error); });
  if (details.is_null()) throw table::NoSuchTable(environment_.catalog, name);
  return details;
}

}  // namespace meltrun::service
