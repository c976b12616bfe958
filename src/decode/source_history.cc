#include "decode/source_history.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json.h"

namespace meltrun::ingest {
namespace {

Json StoredHistories(const Properties& properties) {
  if (!properties.contains(SourceHistory::kProperty)) return {{"version", 1}, {"owners", Json::object()}};
  return VersionedProperty(properties, SourceHistory::kProperty);
}

SourceHistory HistoryFromJson(const Json& json) {
  using Names = std::vector<std::string>;
  SourceHistory history{
      .name = {json.value("server", ""), json.value("database", ""), json.value("schema", ""), json.value("table", "")},
      .is_merged = json.value("merged", false),
      .topic = json.value("topic", ""),
      .has_documents = json.value("documents", false),
      .key = json.value("key", Names()),
      .columns = json.value("columns", Names()),
      .columns_ms = json.value("columns-ms", int64_t{-1}),
      .columns_stream = json.value("columns-stream", ""),
      .are_columns_stored = true,
      .added_columns = json.value("added-columns", Names())};
  for (const Json& former : json.value("former-columns", Json::array()))
    history.former_columns.push_back({former.at("name"), former.at("left-ms"), former.at("renamed-to")});
  return history;
}

// Members that have their defaults are left out.
Json HistoryToJson(const SourceHistory& history) {
  Json json = Json::object();
  const auto add = [&]<class T>(const char* name, const T& value) {
    if (value != T()) json[name] = value;
  };
  add("server", history.name.server);
  add("database", history.name.database);
  add("schema", history.name.schema);
  add("table", history.name.table);
  add("merged", history.is_merged);
  add("topic", history.topic);
  add("documents", history.has_documents);
  add("key", history.key);
  add("columns", history.columns);
  add("columns-stream", history.columns_stream);
  add("added-columns", history.added_columns);
  if (history.columns_ms >= 0) json["columns-ms"] = history.columns_ms;
  for (const auto& [name, left_ms, renamed_to] : history.former_columns)
    json["former-columns"].push_back({{"name", name}, {"left-ms", left_ms}, {"renamed-to", renamed_to}});
  return json;
}

}  // namespace

bool SourceName::Differs(const SourceName& other) const {
  const auto differ = [](const std::string& a, const std::string& b) { return !a.empty() && !b.empty() && a != b; };
  return differ(server, other.server) || differ(database, other.database) || differ(schema, other.schema) ||
         differ(table, other.table);
}

std::string SourceName::ToString() const {
  std::vector parts = {server, database, schema, table};
  std::erase(parts, "");
  return fmt::to_string(fmt::join(parts, "."));
}

SourceHistory SourceHistory::In(const Properties& properties, const std::string& owner) {
  return At(fmt::format("the table property {}", kProperty),
            [&] { return HistoryFromJson(StoredHistories(properties).at("owners").value(owner, Json::object())); });
}

void SourceHistory::Store(Properties& properties, const std::string& owner, bool may_merge) const {
  const SourceHistory stored = In(properties, owner);
  if (!may_merge && name.Differs(stored.name)) throw TwoSourceTables(stored.name, name);
  SourceHistory next = *this;
  next.is_merged |= stored.is_merged || name.Differs(stored.name);
  if (name.table.empty()) std::tie(next.name, next.topic) = std::tie(stored.name, stored.topic);
  if (key.empty()) next.key = stored.key;
  if (columns.empty() || stored.columns_ms > columns_ms) {
    next.columns = stored.columns;
    next.columns_ms = stored.columns_ms;
    next.columns_stream = stored.columns_stream;
    next.added_columns = stored.added_columns;
    next.former_columns = stored.former_columns;
  }
  const Json json = HistoryToJson(next);
  if (json.empty()) return;
  Json all = StoredHistories(properties);
  all["owners"][owner] = json;
  properties[kProperty] = JsonText(all);
}

void SourceHistory::ForgetColumn(Properties& properties, const std::string& column) {
  const Json all = StoredHistories(properties);
  for (const auto& [owner, json] : all.at("owners").items()) {
    SourceHistory history = HistoryFromJson(json);
    std::erase_if(history.former_columns,
                  [&](const FormerColumn& former) { return absl::EqualsIgnoreCase(former.name, column); });
    history.Store(properties, owner, /*may_merge=*/true);
  }
}

Error TwoSourceTables(const SourceName& first, const SourceName& second) {
  return Error(fmt::format("this table holds the rows of {}, and rows of {} with the same key would replace them",
                           first.ToString(), second.ToString()),
               fmt::format("Give each its own table, as with --table \"{{schema}}.{{table}}\". If they are shards or "
                           "partitions whose keys never collide, add --merge-sources. If the source was only renamed: "
                           "meltrun table set TABLE --unset {}",
                           SourceHistory::kProperty),
               ErrorKind::kUnsafe);
}

}  // namespace meltrun::ingest
