#include "optimize/history.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/units.h"

namespace meltrun::optimize {
namespace {

constexpr const char* kHistoryProperty = "meltrun.optimizing";
constexpr int kHistoryVersion = 1;
constexpr size_t kEntriesMax = 20;  // Every metadata file repeats them.

constexpr auto kCounters = std::to_array<std::pair<const char*, int64_t Work::*>>({
    {"partitions", &Work::partitions},
    {"data_files_removed", &Work::data_files_removed},
    {"delete_files_removed", &Work::delete_files_removed},
    {"data_files_added", &Work::data_files_added},
    {"delete_files_added", &Work::delete_files_added},
    {"data_files_converted", &Work::data_files_converted},
    {"deletes_carried", &Work::deletes_carried},
    {"bytes_read", &Work::bytes_read},
    {"bytes_written", &Work::bytes_written},
    {"rows_written", &Work::rows_written},
    {"commits", &Work::commits},
    {"task_ms", &Work::task_ms},
    {"data_files_sorted", &Work::data_files_sorted},
    {"data_files_indexed", &Work::data_files_indexed},
    {"index_bytes_written", &Work::index_bytes_written},
});

// A rewrite's files have a data sequence number below their own.
int64_t IngestedBytes(const std::vector<iceberg::FilePtr>& files) {
  int64_t bytes = 0;
  for (const iceberg::FilePtr& file : files)
    bytes += file->sequence_number < file->file_sequence_number ? 0 : file->size_bytes;
  return bytes;
}

}  // namespace

Work& Work::operator+=(const Work& other) {
  for (const auto& [name, counter] : kCounters) this->*counter += other.*counter;
  return *this;
}

Json Work::ToJson() const {
  Json json;
  for (const auto& [name, counter] : kCounters) json[name] = this->*counter;
  return json;
}

Work Work::FromJson(const Json& json) {
  Work work;
  for (const auto& [name, counter] : kCounters) work.*counter = json.value(name, int64_t{0});
  return work;
}

std::string Work::Describe() const {
  const std::string deletes = Counted(delete_files_removed, "delete file");
  std::vector<std::string> parts;
  if (data_files_removed > 0) {
    parts.push_back(fmt::format("rewrote {} ({}) and {} into {} ({})", Counted(data_files_removed, "data file"),
                                FormatBytes(bytes_read), deletes, Counted(data_files_added, "file"),
                                FormatBytes(bytes_written)));
    if (data_files_sorted > 0) parts.back() += " in sorted order";
  }
  if (data_files_converted > 0)
    parts.push_back(fmt::format("turned the deletes of {} into positions", Counted(data_files_converted, "data file")));
  if (data_files_removed == 0 && delete_files_removed > 0) parts.push_back("dropped " + deletes);
  if (deletes_carried > 0) parts.push_back("carried over " + Counted(deletes_carried, "late delete"));
  if (data_files_indexed > 0) {
    parts.push_back(
        fmt::format("indexed {} ({})", Counted(data_files_indexed, "data file"), FormatBytes(index_bytes_written)));
  } else if (index_bytes_written > 0) {
    parts.push_back(fmt::format("merged index sidecars ({})", FormatBytes(index_bytes_written)));
  }
  return parts.empty() ? "nothing to optimize" : fmt::to_string(fmt::join(parts, ", "));
}

// No row depends on it, so one that cannot be read starts afresh.
History History::Of(const iceberg::TableMetadata& table) try {
  const Json stored = Json::parse(table.Property(kHistoryProperty, "{}"));
  if (stored.value("version", 0) != kHistoryVersion) return {};
  History history{.last_full_ms = OptionalMember<int64_t>(stored, "last_full_ms"),
                  .bytes_written = stored.at("bytes_written"),
                  .ingested_bytes_rewritten = stored.at("ingested_bytes_rewritten")};
  for (const Json& entry : stored.at("entries"))
    history.entries.push_back({entry.at("time_ms"), entry.at("mode"), Work::FromJson(entry)});
  if (const Json* failure = FindMember(stored, "failure"))
    history.failure = {failure->at("time_ms"), failure->at("message")};
  if (const Json* order = FindMember(stored, "last_order")) history.last_order = table::RowOrder::FromJson(*order);
  return history;
} catch (const Json::exception&) {
  return {};
}

void History::StoreIn(iceberg::TableMetadata& table) const {
  Json stored = {{"version", kHistoryVersion},
                 {"last_full_ms", last_full_ms},
                 {"bytes_written", bytes_written},
                 {"ingested_bytes_rewritten", ingested_bytes_rewritten},
                 {"entries", Json::array()}};
  for (const auto& [time_ms, mode, work] : entries)
    stored["entries"].emplace_back(Json{{"time_ms", time_ms}, {"mode", mode}}).update(work.ToJson());
  if (failure) stored["failure"] = {{"time_ms", failure->time_ms}, {"message", failure->message}};
  if (last_order) stored["last_order"] = last_order->ToJson();
  table.properties[kHistoryProperty] = JsonText(stored);
}

void History::Add(Entry entry, const std::vector<iceberg::FilePtr>& rewritten) {
  failure.reset();
  bytes_written += entry.work.bytes_written;
  ingested_bytes_rewritten += IngestedBytes(rewritten);
  entries.push_back(std::move(entry));
  if (entries.size() > kEntriesMax) entries.erase(entries.begin());
}

double History::WriteAmplification(const std::vector<iceberg::FilePtr>& live) const {
  const int64_t ingested = ingested_bytes_rewritten + IngestedBytes(live);
  return ingested == 0 ? 1 : 1 + static_cast<double>(bytes_written) / static_cast<double>(ingested);
}

}  // namespace meltrun::optimize
