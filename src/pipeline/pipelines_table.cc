#include "pipeline/pipelines_table.h"

#include <ranges>

#include "table/commit/commit.h"
#include "table/write/table_writer.h"

namespace meltrun::ingest {
namespace {

constexpr const char* kPipelinesProperty = "meltrun.pipelines";
constexpr std::string_view kWriterPrefix = "writer:";

std::string QuietEntryKey(const table::Table& table) { return "quiet:" + table.metadata().uuid; }

QuietRanges QuietRangesIn(const table::Positions& entries, const table::Table& table) {
  QuietRanges ranges;
  const auto entry = table.exists() ? entries.find(QuietEntryKey(table)) : entries.end();
  if (entry == entries.end()) return ranges;
  for (const Json& range : entry->second.at("ranges")) ranges[range.at(0)] = {range.at(1), range.at(2)};
  return ranges;
}

table::Positions EntriesOf(const table::Table& table) {
  if (!table.exists()) return {};
  if (!table.metadata().properties.contains(kPipelinesProperty))
    throw Error(fmt::format("{} is a table of yours, and not meltrun's", table.name().ToString()), "Rename it.");
  VersionedProperty(table.metadata().properties, kPipelinesProperty);
  return StoredPositions(table);
}

// Nobody reads this table's history, so each commit expires all but the snapshot that it builds on. Returns the files
// of those that go.
std::vector<std::string> ExpireAllButCurrent(iceberg::TableMetadata& table) {
  const iceberg::Snapshot* current = table.current_snapshot();
  std::vector<std::string> files;
  std::erase_if(table.snapshots, [&](const auto& entry) {
    if (entry.second.get() != current) files.push_back(entry.second->manifest_list);
    return entry.second.get() != current;
  });
  std::erase_if(table.snapshot_log, [&](const auto& entry) { return !table.snapshots.contains(entry.snapshot_id); });
  return files;
}

}  // namespace

bool IsPermanent(const Error& error) {
  using enum ErrorKind;
  return !std::ranges::contains(std::array{kOutage, kUncertain, kOvertaken, kInternal}, error.kind());
}

void PipelinesTable::Refresh() try {
  const catalog::TableName name = catalog::PipelinesTableName();
  const auto version = environment_.catalog.Load(name, table_ ? table_->version() : std::nullopt);
  if (table_ && version && version->metadata_location == table_->metadata_location()) return;
  auto table = std::make_unique<table::Table>(environment_, name, version);
  entries_ = EntriesOf(*table);
  table_ = std::move(table);
} catch (const Error& error) {
  if (!IsPermanent(error)) throw;
  table_.reset();
  entries_.clear();
}

void PipelinesTable::Create() {
  table::TableWriter writer(*table_, {.new_table = {.format_version = 2,
                                                    .properties = {{kPipelinesProperty, R"({"version":1})"},
                                                                   {"write.metadata.previous-versions-max", "10"}}}});
  writer.Reshape(iceberg::ParseType("struct<pipeline: string>"), {}, nullptr);
  writer.CreateEmpty();
}

void PipelinesTable::Edit(const std::function<void(table::Positions&)>& edit) {
  const catalog::TableName name = catalog::PipelinesTableName();
  // The table is loaded anew, since a user may have dropped it.
  table_ = std::make_unique<table::Table>(environment_, name,
                                          environment_.catalog.Load(name, table_ ? table_->version() : std::nullopt));
  if (!table_->exists()) Create();
  std::vector<std::string> expired_files;
  const bool has_committed = table::Commit(*table_, [&]() -> std::optional<table::Change> {
    table::Positions before = EntriesOf(*table_);
    table::Positions after = before;
    edit(after);
    table::Change change{.metadata = table_->metadata()};
    for (const std::string& key : after | std::views::keys) before.try_emplace(key);
    for (const auto& [key, entry] : before) {
      if (after[key] != entry) change.advances.push_back({key, entry, after[key]});
    }
    if (change.advances.empty()) return std::nullopt;
    expired_files = ExpireAllButCurrent(change.metadata);
    return change;
  });
  entries_ = EntriesOf(*table_);
  if (has_committed) environment_.store.DeleteAll(expired_files);
}

QuietRanges PipelinesTable::QuietRangesOf(const table::Table& table) const { return QuietRangesIn(entries_, table); }

table::Positions PipelinesTable::Extended(const table::Table& table, table::Positions stored) const {
  for (const auto& [key, range] : QuietRangesOf(table)) {
    if (const auto position = stored.find(key); position != stored.end() && position->second == range.from)
      position->second = range.to;
  }
  return stored;
}

void PipelinesTable::StoreQuietRanges(const std::string& pipeline, const std::vector<QuietUpdate>& updates) {
  Edit([&](table::Positions& entries) {
    for (const auto& [table, changed, before] : updates) {
      const QuietRanges ranges = QuietRangesIn(entries, *table);
      const table::Positions stored = StoredPositions(*table);
      Json& entry = entries[QuietEntryKey(*table)];
      Json kept = Json::array();
      for (const Json& range : entry.is_null() ? Json::array() : entry.at("ranges")) {
        if (stored.contains(range.at(0)) && !changed.contains(range.at(0))) kept.push_back(range);
      }
      for (const auto& [key, range] : changed) {
        if (ranges.contains(key) && (!before.contains(key) || before.at(key) != ranges.at(key)))
          throw table::PositionWasMoved(*table, key);
        kept.push_back(Json::array({key, range.from, range.to, pipeline}));
      }
      entry = {{"ranges", std::move(kept)}};
    }
  });
}

std::vector<WriterAddress> PipelinesTable::Writers() const {
  std::vector<WriterAddress> writers;
  for (const auto& [key, entry] : entries_) {
    if (key.starts_with(kWriterPrefix))
      writers.push_back({entry.at("pipeline"), key.substr(kWriterPrefix.size()), entry.at("url"), entry.at("machine"),
                         entry.at("since-ms")});
  }
  return writers;
}

void PipelinesTable::ChangeWriters(const std::vector<WriterAddress>& added, const std::vector<std::string>& gone) {
  Edit([&](table::Positions& entries) {
    for (const std::string& id : gone) entries.erase(std::string(kWriterPrefix) + id);
    for (const auto& [pipeline, id, url, machine, since_ms] : added)
      entries[std::string(kWriterPrefix) + id] = {
          {"pipeline", pipeline}, {"url", url}, {"machine", machine}, {"since-ms", since_ms}};
  });
}

void PipelinesTable::Forget(const std::string& pipeline) {
  const auto without_it = [&](table::Positions entries) {
    for (Json& entry : entries | std::views::values) {
      if (entry.contains("ranges"))
        std::erase_if(entry["ranges"].get_ref<Json::array_t&>(),
                      [&](const Json& range) { return range.at(3) == pipeline; });
    }
    std::erase_if(entries, [&](const auto& one) {
      return one.second.contains("ranges") ? one.second.at("ranges").empty() : one.second.at("pipeline") == pipeline;
    });
    return entries;
  };
  if (without_it(entries_) != entries_) Edit([&](table::Positions& entries) { entries = without_it(entries); });
}

bool PipelinesTable::HasQuietRanges() const {
  return std::ranges::any_of(entries_ | std::views::values, [](const Json& entry) { return entry.contains("ranges"); });
}

}  // namespace meltrun::ingest
