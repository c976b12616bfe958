#include "service/lease.h"

#include <unistd.h>

#include "base/machine.h"
#include "base/random.h"
#include "table/commit/commit.h"

namespace meltrun::service {
namespace {

constexpr const char* kLeaseProperty = "meltrun.lease";

}  // namespace

// Two containers may have the same host name and process id, so a random part is added.
std::string Lease::NewHolder() {
  return fmt::format("process {} on {} ({})", getpid(), HostName(), RandomUuid().substr(0, 8));
}

std::optional<std::string> Lease::RivalIn(const iceberg::TableMetadata& table) const {
  if (!table.properties.contains(kLeaseProperty)) return std::nullopt;
  const Json lease = VersionedProperty(table.properties, kLeaseProperty);
  if (lease.at("holder") == holder_ || lease.at("until-ms") <= environment_.clock.NowMs()) return std::nullopt;
  return lease["holder"].get<std::string>();
}

bool Lease::Hold(const catalog::TableVersion& known) {
  if (length_ == Millis(0)) return true;
  const std::scoped_lock lock(mutex_);
  Clock& clock = environment_.clock;
  if (clock.NowMs() + length_.count() / 2 < until_ms_) return true;
  const bool is_new = std::exchange(until_ms_, 0) <= clock.NowMs();
  table::Table table(environment_, name_, known);
  const int64_t until_ms = clock.NowMs() + length_.count();
  table::Commit(table, [&]() -> std::optional<table::Change> {
    if (RivalIn(table.metadata())) return std::nullopt;
    table::Change change{.metadata = table.metadata()};
    change.metadata.properties[kLeaseProperty] =
        Json{{"version", 1}, {"holder", holder_}, {"until-ms", until_ms}}.dump();
    return change;
  });
  // A REST catalog sets a property whatever it was, so of two that take it at once, the later one has it.
  if (is_new && !RivalIn(table.metadata())) {
    clock.Sleep(Millis(500));
    table.Refresh();
  }
  if (RivalIn(table.metadata())) return false;
  until_ms_ = until_ms;
  return true;
}

void Lease::Release() try {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(until_ms_, 0) <= environment_.clock.NowMs()) return;
  table::Table table(environment_, name_);
  table::Commit(table, [&]() -> std::optional<table::Change> {
    table::Change change{.metadata = table.metadata()};
    if (RivalIn(table.metadata()) || change.metadata.properties.erase(kLeaseProperty) == 0) return std::nullopt;
    return change;
  });
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it runs out by itself.
}

}  // namespace meltrun::service
