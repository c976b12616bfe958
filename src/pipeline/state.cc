#include "pipeline/state.h"

#include "base/redaction.h"

namespace meltrun::ingest {
namespace {

constexpr std::string_view kStatePrefix = "meltrun.pipeline.";

std::string StateProperty(const std::string& name) { return std::string(kStatePrefix) + name; }

PipelineState ReadState(const Properties& properties, const std::string& property) {
  const Json json = VersionedProperty(properties, property);
  PipelineState state{.is_service = json.value("service", false),
                      .follows = json.contains("live"),
                      .is_live = json.value("live", false),
                      .routes = json.value("routes", std::vector<std::string>()),
                      .filters = json.value("filters", std::set<std::string>()),
                      .schema_ids = PropertiesIn(json, "schema-ids"),
                      .revision = json.value("revision", int64_t{0}),
                      .is_paused = json.value("paused", false),
                      .sample_rate = OptionalMember<double>(json, "sample-rate"),
                      .needs_copy = json.value("resnapshot", false),
                      .last_error = OptionalMember<std::string>(json, "error"),
                      .last_error_ms = json.value("error-ms", int64_t{0}),
                      .has_failed = json.value("failed", false)};
  if (const Json* hold = FindMember(json, "hold")) state.hold = Hold::FromJson(*hold);
  if (state.hold) state.hold->progress = Hold::Progress::In(properties);
  state.passed_moment = json.value("passed-moment", Hold::kNoMoment);
  state.last_repair = json.value("repair", "");
  for (const Json& one : json.value("absent", Json::array()))
    state.absent_tables[one.at(0)] = Hold::FromJson(one.at(1));
  // An error without this mark was stored whole. It leaves the table with the next commit.
  if (state.last_error && !json.value("redacted", false)) state.last_error = WithoutValues(*state.last_error);
  // The source's address is stored under the name of its kind, and is the only other object.
  for (const auto& [name, value] : json.items()) {
    if (value.is_object() && name != "schema-ids" && name != "hold")
      std::tie(state.source_kind, state.source) = std::tie(name, value);
  }
  state.is_mirror = IsMirrorOf(properties, state.source_kind);
  return state;
}

}  // namespace

std::map<std::string, PipelineState> PipelineState::AllIn(const Properties& properties) {
  std::map<std::string, PipelineState> states;
  for (const auto& [property, text] : properties) {
    if (property.starts_with(kStatePrefix))
      states[property.substr(kStatePrefix.size())] = ReadState(properties, property);
  }
  return states;
}

std::optional<PipelineState> PipelineState::In(const table::Table& table, const std::string& name) {
  if (!table.exists() || !table.metadata().properties.contains(StateProperty(name))) return std::nullopt;
  return ReadState(table.metadata().properties, StateProperty(name));
}

void PipelineState::Edit(Properties& properties, const std::string& name,
                         const std::function<void(PipelineState&)>& edit) {
  const std::string property = StateProperty(name);
  PipelineState state = properties.contains(property) ? ReadState(properties, property) : PipelineState();
  edit(state);
  Json json = {
      {"version", 1}, {"service", state.is_service}, {"revision", state.revision}, {"paused", state.is_paused}};
  if (!state.source_kind.empty()) json[state.source_kind] = state.source;
  if (state.follows) json["live"] = state.is_live;
  if (state.needs_copy) json["resnapshot"] = true;
  if (!state.routes.empty()) json["routes"] = state.routes;
  if (!state.filters.empty()) json["filters"] = state.filters;
  if (!state.schema_ids.empty()) json["schema-ids"] = state.schema_ids;
  if (state.sample_rate) json["sample-rate"] = *state.sample_rate;
  if (state.hold) json["hold"] = state.hold->ToJson();
  if (state.passed_moment != Hold::kNoMoment) json["passed-moment"] = state.passed_moment;
  if (!state.last_repair.empty()) json["repair"] = state.last_repair;
  for (const auto& [table, hold] : state.absent_tables) json["absent"].push_back(Json::array({table, hold.ToJson()}));
  if (state.last_error)
    json.update({{"error", *state.last_error},
                 {"redacted", true},
                 {"error-ms", state.last_error_ms},
                 {"failed", state.has_failed}});
  properties[property] = json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

void PipelineState::Remove(Properties& properties, const std::string& name) { properties.erase(StateProperty(name)); }

bool IsMirrorOf(const Properties& properties, const std::string& source_kind) {
  return !source_kind.empty() && properties.contains("meltrun." + source_kind);
}

std::optional<int64_t> LastCommitMs(const table::Table& table, const std::string& pipeline) {
  for (const iceberg::Snapshot* snapshot : table.metadata().Ancestry()) {
    if (TextProperty(snapshot->summary, "meltrun.pipeline") == pipeline) return snapshot->timestamp_ms;
  }
  return std::nullopt;
}

}  // namespace meltrun::ingest
