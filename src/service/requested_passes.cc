#include "service/requested_passes.h"

#include "base/datetime.h"

namespace meltrun::service {

void RequestedPasses::Start(const catalog::TableName& name, std::optional<optimize::Mode> mode) {
  const table::Table found(environment_, name);
  const auto policy = optimize::Policy::Of(found.metadata().properties);
  Group* group = maintenance_.FindGroup(policy.group);
  if (group == nullptr)
    throw Error::Usage(
        fmt::format("{} is for the group {}, which this process does not have", name.ToString(), policy.group));
  const std::scoped_lock lock(mutex_);
  RequestedPass& requested = requested_[name];
  if (requested.thread.joinable() && !requested.outcome)
    throw Error(name.ToString() + " is being optimized already", "", ErrorKind::kOvertaken);
  requested.outcome.reset();
  requested.thread = std::jthread([=, this, &requested, version = found.version()](const std::stop_token& stop) {
    const Charging charging(group->AccountOf(name));
    std::string outcome;
    try {
      table::Table table(group->environment(), name, version);
      const auto report = group->Optimize(table, policy.quota, {.mode = mode, .stop = stop});
      outcome = report ? report->work.Describe() : "cancelled";
    } catch (const std::exception& error) {
      outcome = fmt::format("failed: {}", error.what());
    }
    log_.info(fmt::format("{}: on request, {}", name.ToString(), outcome));
    const std::scoped_lock end_lock(mutex_);
    requested.outcome = outcome;
  });
}

bool RequestedPasses::Cancel(const catalog::TableName& name) {
  std::unique_lock lock(mutex_);
  const auto requested = requested_.find(name);
  bool has_pass =
      requested != requested_.end() && !requested->second.outcome && requested->second.thread.request_stop();
  lock.unlock();
  for (Group& group : maintenance_.groups() | std::views::values) has_pass |= group.Cancel(name.ToString());
  return has_pass;
}

Json RequestedPasses::StatusOf(const catalog::TableName& name) const {
  Json status = {{"pass", nullptr}, {"last_asked", nullptr}};
  for (const Group& group : maintenance_.groups() | std::views::values) {
    for (const Group::Pass& pass : group.passes()) {
      if (pass.table != name.ToString()) continue;
      status["pass"] = {{"started_at", FormatInstant(pass.started_ms)},
                        {"is_asked_for", pass.is_asked_for},
                        {"rows_read", pass.rows_read},
                        {"rows_total", pass.rows_total}};
    }
  }
  const std::scoped_lock lock(mutex_);
  if (requested_.contains(name)) status["last_asked"] = requested_.at(name).outcome;
  return status;
}

}  // namespace meltrun::service
