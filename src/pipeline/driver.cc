#include "pipeline/driver.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include "base/clock.h"
#include "base/meter.h"
#include "base/redaction.h"
#include "pipeline/commit_loop.h"
#include "table/commit/commit.h"

namespace meltrun::ingest {

Driver::Driver(const table::Environment& environment, PipelineDefinition definition)
    : environment_(environment), definition_(std::move(definition)) {
  definition_.options.takes_commands = definition_.follows && definition_.connector->can_restart();
  definition_.options.on_commit = [this, tell = definition_.options.on_commit](const table::Table& table) {
    is_registered_ |= PipelineState::In(table, definition_.name).has_value();
    snapshots_[table.name()] = table.current_snapshot() ? std::optional(table.current_snapshot()->id) : std::nullopt;
    if (tell) tell(table);
  };
}

void Driver::DescribeRun(PipelineState& state) const {
  state.is_service = definition_.is_service;
  // A pipe that has ended has nothing more for readers to miss.
  state.follows = definition_.options.readers && definition_.connector->can_restart();
  state.is_live = state.follows && definition_.options.promises.live;
}

// Tells readers that a pipeline which last ran to its end now follows its source. Its first commit would, but perhaps
// only minutes later, and until then they would not miss it.
void Driver::AnnounceFollowing(const DestinationSet& destinations) const {
  PipelineState now;
  DescribeRun(now);
  if (!now.follows) return;
  const auto is_outdated = [&](const table::Table& table) {
    const std::optional<PipelineState> state = PipelineState::In(table, definition_.name);
    return state && (!state->follows || (now.is_live && !state->is_live));
  };
  ForEachWaiting(destinations.all().size(), [&](size_t i) {
    table::Table& table = destinations.all()[i]->table();
    if (!is_outdated(table)) return;
    table::Commit(table, [&]() -> std::optional<table::Change> {
      if (!is_outdated(table)) return std::nullopt;
      table::Change change{.metadata = table.metadata()};
      PipelineState::Edit(change.metadata.properties, definition_.name, std::bind_front(&Driver::DescribeRun, this));
      return change;
    });
  });
}

void Driver::Describe(PipelineState& state, bool is_failure) const {
  // A mirror's address outlasts a failure, which may come of a run with a wrong one.
  if (!is_failure || !state.is_mirror) state.source_kind.clear();
  DescribeRun(state);
  state.has_failed = false;
  state.routes.clear();
  state.filters.clear();
  if (state.source_kind.empty()) definition_.connector->Describe(state);
}

std::unique_ptr<DestinationSet> Driver::OpenDestinations() {
  const auto store_state = [this](Properties& properties, bool is_announced) {
    const bool is_new = !PipelineState::AllIn(properties).contains(definition_.name);
    if (is_new && is_announced) return;  // The pipeline has been dropped, which its last commit must not undo.
    PipelineState::Edit(properties, definition_.name, [&](PipelineState& state) {
      if (is_new) state.sample_rate = sample_rate_;
      Describe(state, /*is_failure=*/false);
    });
  };
  auto destinations = std::make_unique<DestinationSet>(environment_, definition_.name, definition_.routes, store_state);
  sample_rate_ = destinations->state().value_or(PipelineState()).sample_rate;
  return destinations;
}

void Driver::Run() {
  const Charging charging({Account::kPipeline, definition_.name});
  constexpr Millis kPauseMin(200);
  constexpr Millis kPauseMax(30'000);
  const std::stop_token& stop = definition_.options.stop;
  const absl::Cleanup tell_readers = [&] { SetStopped(true); };
  for (Millis pause = kPauseMin; !stop.stop_requested();) {
    const int64_t commits = report_.commits;
    try {
      if (RunAttempt()) return;
    } catch (const Error& error) {
      const bool is_final = !IsWorthRestarting(error);
      if (error.kind() != ErrorKind::kOvertaken && error.kind() != ErrorKind::kUsage) RecordFailure(error, is_final);
      if (is_final) throw;
      pause = report_.commits > commits ? kPauseMin : std::min(2 * pause, kPauseMax);
      definition_.complain(Error(error.what(), "Starting again from what the tables hold."));
      environment_.clock.Wait(stop, pause);
    }
  }
}

void Driver::SetStopped(bool is_stopped) const {
  if (definition_.options.readers) definition_.options.readers->SetStopped(is_stopped);
}

bool Driver::IsWorthRestarting(const Error& error) {
  if (!definition_.options.takes_commands) return false;
  if (error.kind() == ErrorKind::kOutage || error.kind() == ErrorKind::kUncertain) return true;
  // Unless a command has overtaken the pipeline, another process is reading the same source.
  return error.kind() == ErrorKind::kOvertaken &&
         (definition_.connector->allows_several_processes() || HasHadCommands(*OpenDestinations()));
}

// Whether a command has changed or dropped the pipeline since the last attempt began.
bool Driver::HasHadCommands(const DestinationSet& destinations) const {
  const std::optional<PipelineState>& state = destinations.state();
  return state ? state->revision != revision_ : is_registered_;
}

// Returns false if the pipeline is to restart.
bool Driver::RunAttempt() {
  const std::unique_ptr<DestinationSet> destinations = OpenDestinations();
  const std::optional<PipelineState> state = destinations->state();
  if (is_registered_ && !state) {
    definition_.notify(fmt::format("pipeline {} has been dropped", definition_.name));
    return true;
  }
  is_registered_ = state.has_value();
  if (state) std::erase_if(snapshots_, [&](const auto& one) { return destinations->Find(one.first) == nullptr; });
  revision_ = state ? state->revision : 0;
  for (const auto& destination : destinations->all()) {
    if (!destination->table().exists() || has_opened_) continue;
    definition_.on_open(destination->route(), destination->table());
    definition_.options.on_commit(destination->table());
  }
  has_opened_ = true;
  SetStopped(state && state->is_paused);
  if (state && state->is_paused) {
    definition_.notify(
        fmt::format("pipeline {0} is paused; to go on: meltrun pipeline resume '{0}'", definition_.name));
    return !definition_.follows || !AwaitCommands(*destinations, definition_.options.stop);
  }

  FeedContext context{environment_, *destinations, definition_.options, definition_.follows, report_};
  const std::unique_ptr<Feed> feed = definition_.connector->Open(context);
  AnnounceFollowing(*destinations);
  feed_ = feed.get();
  const absl::Cleanup forget_feed = [&] { feed_ = nullptr; };
  return RunFeed(*feed, context);
}

bool Driver::AwaitCommands(DestinationSet& destinations, const std::stop_token& stop) const {
  while (environment_.clock.Wait(stop, CommandInterval(definition_.options.freshness))) {
    if (destinations.HasNewCommands()) return true;
    definition_.connector->WhileIdle(destinations);
  }
  return false;
}

bool Driver::AwaitResumption(const std::stop_token& stop) try {
  if (!definition_.options.takes_commands) return false;
  const std::unique_ptr<DestinationSet> destinations = OpenDestinations();
  // If all of its tables have been dropped, no command can reach the pipeline any more.
  const auto exists = [&](const catalog::TableName& name) { return environment_.catalog.Load(name, {}).has_value(); };
  if (is_registered_ && std::ranges::none_of(snapshots_ | std::views::keys, exists)) return false;
  return HasHadCommands(*destinations) || AwaitCommands(*destinations, stop);
} catch (const Error&) {
  return false;
}

// Stores the error in the first table that has the pipeline's state, where `pipeline status` finds it.
void Driver::RecordFailure(const Error& error, bool is_final) {
  constexpr size_t kLengthMax = 1000;
  try {
    for (const catalog::TableName& name : snapshots_ | std::views::keys) {
      table::Table table(environment_, name);
      const std::optional<PipelineState> before = PipelineState::In(table, definition_.name);
      if (!before) continue;
      const std::string message = WithoutValues(error).substr(0, kLengthMax);
      table::Commit(table, [&]() -> std::optional<table::Change> {
        if (!PipelineState::In(table, definition_.name) ||
            (before->has_failed == is_final && before->last_error == message))
          return std::nullopt;
        table::Change change{.metadata = table.metadata()};
        PipelineState::Edit(change.metadata.properties, definition_.name, [&](PipelineState& state) {
          Describe(state, /*is_failure=*/true);
          state.last_error = message;
          state.last_error_ms = environment_.clock.NowMs();
          state.has_failed = is_final;
        });
        return change;
      });
      return;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the catalog may be what has failed.
  }
}

std::string Driver::SetupScript() {
  const std::unique_ptr<DestinationSet> destinations = OpenDestinations();
  FeedContext context{environment_, *destinations, definition_.options, /*follows=*/false, report_};
  return definition_.connector->SetupScript(context);
}

std::vector<Driver::Previewed> Driver::Preview() {
  const std::unique_ptr<DestinationSet> destinations = OpenDestinations();
  destinations->StartDryRun();
  FeedContext context{environment_, *destinations, definition_.options, /*follows=*/false, report_};
  std::vector<Previewed> tables;
  for (const auto& [destination, row] : definition_.connector->Preview(context)) {
    const Route& route = destination->route();
    const Previewed& one = tables.emplace_back(destination->name(), destination->table().exists(), row);
    if (one.exists) definition_.on_open(route, destination->table());
    if (!one.exists && !row.fields.empty()) iceberg::ParsePartitionSpec(route.write.new_table.partition_by, row);
  }
  return tables;
}

}  // namespace meltrun::ingest
