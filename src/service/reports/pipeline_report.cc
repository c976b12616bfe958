#include "service/reports/pipeline_report.h"

#include "base/datetime.h"

namespace meltrun::service {
namespace {

using ingest::Hold;

Json StateOfTable(const std::string& name, const std::optional<Hold>& hold, const std::string& last_repair) {
  const auto text_or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  std::optional<Hold::Progress> progress = hold ? hold->progress : std::nullopt;
  if (progress && hold->kind != Hold::Kind::kCopying) progress->expected_end_ms.reset();
  return {{"table", name},
          {"state", hold ? hold->state() : "active"},
          {"reason", text_or_null(hold ? hold->reason : "")},
          {"remedy", text_or_null(hold ? hold->remedy : "")},
          {"copied_rows", progress ? Json(progress->rows) : Json()},
          {"copied_share", progress ? Json(progress->share) : Json()},
          {"expected_end_at", progress.and_then(&Hold::Progress::expected_end_ms).transform(FormatInstant)},
          {"last_repair", text_or_null(last_repair)}};
}

// The pipeline stores a hold only a moment after it has made a table for a copy, or has been asked for one.
std::optional<Hold> HoldOf(const table::Table& table, const ingest::PipelineState& state) {
  if (state.hold || !state.is_mirror) return state.hold;
  if (table.current_snapshot() == nullptr) return Hold{Hold::Kind::kCopying, "it is new"};
  if (state.needs_copy) return Hold{Hold::Kind::kCopying, "that was asked for"};
  return std::nullopt;
}

// A mirror is in the state of its copies while it has any. It has stopped only if all of its tables have.
void AddStatesOfTables(const ingest::StoredPipeline& pipeline, Json& status) {
  std::map<std::string, Hold> holds;
  std::map<std::string, Json> tables;
  for (const auto& table : pipeline.tables()) {
    const ingest::PipelineState state =
        ingest::PipelineState::In(*table, pipeline.name()).value_or(ingest::PipelineState());
    for (const auto& [name, hold] : state.absent_tables) {
      if (tables.try_emplace(name, StateOfTable(name, hold, "")).second) holds[name] = hold;
    }
    const std::string name = table->name().ToString();
    const std::optional<Hold> hold = HoldOf(*table, state);
    tables[name] = StateOfTable(name, hold, state.last_repair);
    holds.erase(name);
    if (hold) holds[name] = *hold;
  }
  status["table_states"] = std::vector(std::from_range, tables | std::views::values);
  if (holds.empty() || status["state"] != "active") return;
  const auto& [name, worst] = *std::ranges::max_element(holds, {}, [](const auto& one) { return one.second.kind; });
  status["reason"] = fmt::format("{} {}{}", name, worst.ToString(),
                                 holds.size() == 1 ? "" : fmt::format(", and {} more are held", holds.size() - 1));
  const auto count = [&](Hold::Kind kind) { return std::ranges::count(holds | std::views::values, kind, &Hold::kind); };
  if (count(Hold::Kind::kCopying) + count(Hold::Kind::kStalled) > 0) status["state"] = "copying";
  if (count(Hold::Kind::kCopying) == 0 && holds.size() == tables.size())
    status["state"] = count(Hold::Kind::kStalled) > 0 ? "stalled" : "stopped";
}

}  // namespace

Json StatusOf(const ingest::StoredPipeline& pipeline, const std::string& address) {
  const ingest::PipelineState& state = pipeline.state();
  Json status = {{"name", pipeline.name()},
                 {"state", pipeline.tables().empty() ? "new"
                           : state.is_paused         ? "paused"
                           : state.has_failed        ? "failed"
                                                     : "active"},
                 {"reason", state.has_failed && !state.is_paused ? Json(state.last_error) : Json()},
                 {"source", address},
                 {"tables", Json::array()},
                 {"lag", nullptr},
                 {"partitions", Json::array()},
                 {"slot", nullptr},
                 {"sample_rate", state.sample_rate},
                 {"last_error", state.last_error},
                 {"last_error_at", state.last_error ? Json(FormatInstant(state.last_error_ms)) : Json()}};
  for (const auto& table : pipeline.tables()) status["tables"].push_back(table->name().ToString());
  AddStatesOfTables(pipeline, status);
  return status;
}

}  // namespace meltrun::service
