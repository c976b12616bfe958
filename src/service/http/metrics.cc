#include "service/http/metrics.h"

#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include "base/machine.h"
#include "base/text.h"

namespace meltrun::service {

void PrometheusText::Add(const std::string& name, std::string_view help, const Properties& labels, const Json& value) {
  if (value.is_null()) return;
  std::string& family = families_[name];
  if (family.empty())
    family =
        fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, name.ends_with("_total") ? "counter" : "gauge");
  std::vector<std::string> pairs;
  for (const auto& [label, text] : labels) {
    const std::string escaped = absl::StrReplaceAll(AsUtf8(text), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
    pairs.push_back(fmt::format("{}=\"{}\"", label, escaped));
  }
  family += fmt::format("{}{} {}\n", name, pairs.empty() ? "" : fmt::format("{{{}}}", fmt::join(pairs, ",")),
                        value.is_boolean() ? (value == true ? "1" : "0") : value.dump());
}

std::string PrometheusText::Text() const { return fmt::to_string(fmt::join(families_ | std::views::values, "")); }

void PrometheusText::AddProcess() {
  Add("process_cpu_seconds_total", "CPU time.", {}, CpuSeconds());
  Add("process_resident_memory_bytes", "Resident memory.", {}, ResidentBytes());
}

void PrometheusText::AddWarehouse(bool is_up) {
  Add("meltrun_warehouse_up", "Whether the catalog and the store answered.", {}, is_up);
}

void PrometheusText::AddAccounts(const std::map<Account, Usage>& totals, const cost::Prices& prices) {
  using enum Counter;
  std::map<Properties, Usage> sums;
  for (const auto& [account, usage] : totals) sums[{{"kind", account.kind}, {"name", account.name}}] += usage;
  for (const auto& [labels, usage] : sums) {
    Add("meltrun_cpu_seconds_total", "CPU time.", labels, static_cast<double>(usage[kCpuNs]) / 1e9);
    for (const auto& [method, counter] : {std::pair("get", kGetRequests), std::pair("put", kPutRequests),
                                          std::pair("list", kListRequests), std::pair("delete", kDeleteRequests)})
      Add("meltrun_store_requests_total", "Requests to the store.", Overlaid(labels, {{"method", method}}),
          usage[counter]);
    for (const Counter counter :
         {kCatalogRequests, kBytesRead, kBytesWritten, kBrokerRequests, kBrokerBytes, kCrossZoneBytes, kDatabaseBytes,
          kRecords, kRecordBytes, kRejects, kCommits, kConflicts, kFilesAdded}) {
      const std::string_view name = kCounterNames[static_cast<size_t>(counter)];
      Add(fmt::format("meltrun_{}_total", name), fmt::format("As {} in the ledger.", name), labels, usage[counter]);
    }
    for (const auto& [dimension, usd] : prices.Of(usage).dimensions())
      Add("meltrun_cost_usd_total", "An estimate, without stored bytes.", Overlaid(labels, {{"dimension", dimension}}),
          usd);
  }
}

void PrometheusText::AddPipelines(const Json& statuses) {
  for (const Json& status : statuses) {
    if (status["is_own"] == false) continue;
    const Properties labels = {{"pipeline", status["name"]}};
    Add("meltrun_pipeline_info", "Its owner.",
        Overlaid(labels, {{"owner", OptionalMember<std::string>(status, "owner").value_or("")}}), 1);
    Add("meltrun_pipeline_up", "Whether it runs.", labels, status["is_running"]);
    Add("meltrun_pipeline_paused", "Whether it is paused.", labels, status["state"] == "paused");
    Add("meltrun_pipeline_freshness_seconds", "The time since its last commit, or 0 if it has no lag.", labels,
        status["freshness_seconds"]);
    Add("meltrun_pipeline_staleness_seconds", "The age of the oldest change in the source that readers cannot see.",
        labels, status["staleness_seconds"]);
    Add("meltrun_pipeline_lag_records", "Records in Kafka that are not committed.", labels, status["lag"]);
    for (const char* state : {"copying", "stalled", "stopped"}) {
      Add("meltrun_pipeline_held_tables", "Its tables that stay at their last good snapshots.",
          Overlaid(labels, {{"state", state}}),
          std::ranges::count_if(status["table_states"], [&](const Json& table) { return table["state"] == state; }));
    }
    if (status["slot"].is_null()) continue;
    Add("meltrun_pipeline_lag_bytes", "PostgreSQL's log that is not committed.", labels, status["slot"]["lag_bytes"]);
    Add("meltrun_pipeline_retained_bytes", "The log that its slot keeps.", labels, status["slot"]["retained_bytes"]);
    Add("meltrun_pipeline_retained_limit_bytes", "How much log its slot may keep.", labels,
        status["slot"]["limit_bytes"]);
  }
}

void PrometheusText::AddTables(const Json& summaries) {
  for (const Json& table : summaries) {
    if (table.contains("error")) continue;
    const Properties labels = {{"table", table["table"]}};
    Add("meltrun_table_health", "From 0 to 100.", labels, table["health"]["score"]);
    for (const char* name : {"data_files", "delete_files", "data_bytes", "snapshots"})
      Add(fmt::format("meltrun_table_{}", name), fmt::format("As {} in table show.", name), labels, table[name]);
    Add("meltrun_optimizer_backlog_files", "Files that are due to be optimized.", labels, table["backlog_files"]);
    Add("meltrun_optimizer_backlog_bytes", "Bytes that are due to be rewritten.", labels, table["backlog_bytes"]);
    Add("meltrun_optimizer_failing", "Whether its last pass failed.", labels,
        !table["optimizing"]["failure"].is_null());
  }
}

void PrometheusText::AddGroups(const Json& groups) {
  for (const Json& group : groups) {
    const Properties labels = {{"group", group["name"]}};
    Add("meltrun_optimizer_threads", "The group's threads.", labels, group["threads"]);
    Add("meltrun_optimizer_running_tasks", "Tasks at work.", labels, group["running"]);
    Add("meltrun_optimizer_waiting_tasks", "Tasks that wait for a thread.", labels, group["waiting"]);
  }
}

}  // namespace meltrun::service
