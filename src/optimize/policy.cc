#include "optimize/policy.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/units.h"
#include "table/commit/change.h"

namespace meltrun::optimize {
namespace {

// `names` gets those that it looks for.
Policy ReadPolicy(const Properties& properties, std::vector<std::string>& names) {
  using namespace std::chrono_literals;
  const auto name = [&](const char* rest) { return names.emplace_back(std::string("self-optimizing.") + rest); };
  const int64_t target = std::min(IntegerProperty(properties, name("target-size"), 128 * kMiB, 1), kGiB * kGiB);
  const double undersized_ratio = NumberProperty(properties, name("min-target-size-ratio"), 0.75, 1);
  return {
      .enabled = BooleanProperty(properties, name("enabled"), true),
      .group = TextProperty(properties, name("group"), kDefaultGroup),
      .quota = NumberProperty(properties, name("quota"), 0.5, 10'000),
      .target_bytes = target,
      .task_bytes_max = std::max(target, IntegerProperty(properties, name("max-task-size-bytes"), 128 * kMiB)),
      .fragment_bytes = target / IntegerProperty(properties, name("fragment-ratio"), 8, 1),
      .undersized_bytes = static_cast<int64_t>(undersized_ratio * static_cast<double>(target)),
      .minor_file_count = IntegerProperty(properties, name("minor.trigger.file-count"), 12, 0),
      .minor_interval = DurationProperty(properties, name("minor.trigger.interval"), 1h),
      .dead_ratio = NumberProperty(properties, name("major.trigger.duplicate-ratio"), 0.1, 1),
      .full_interval = DurationProperty(properties, name("full.trigger.interval"), std::nullopt),
      .full_rewrites_all = BooleanProperty(properties, name("full.rewrite-all-files"), true),
      .plan_interval = DurationProperty(properties, name("min-plan-interval"), 1min).value_or(0ms),
      .retries = IntegerProperty(properties, name("execute.num-retries"), 5, 0),
      .filter = TextProperty(properties, name("filter")),
      .zorder = TextProperty(properties, name("zorder")),
  };
}

}  // namespace

Policy Policy::Of(const Properties& properties) {
  std::vector<std::string> names;
  Policy policy = ReadPolicy(properties, names);
  const std::optional<Millis> interval = PurgeInterval(properties);
  if (!interval) return policy;
  if (!policy.enabled || !policy.filter.empty() || !BooleanProperty(properties, "table-expire.enabled", true) ||
      !BooleanProperty(properties, "gc.enabled", true)) {
    throw Error(fmt::format("{} needs all of the table to be optimized and cleaned", table::kDeletedRowsProperty),
                "Unset self-optimizing.enabled, self-optimizing.filter, table-expire.enabled and gc.enabled.");
  }
  if (policy.full_interval > interval || !policy.full_interval) {
    policy.full_interval = interval;
    policy.full_rewrites_all = false;
  }
  return policy;
}

std::optional<Millis> PurgeInterval(const Properties& properties) {
  const std::string text = TextProperty(properties, table::kDeletedRowsProperty);
  if (!text.empty() && !absl::ascii_isalpha(text.back()))
    throw WrongProperty(properties, table::kDeletedRowsProperty, "Give its unit, like 30d or 12h.");
  return DurationProperty(properties, table::kDeletedRowsProperty, std::nullopt).transform([](Millis time) {
    return time / 4;
  });
}

std::vector<std::string> Policy::PropertyNames() {
  std::vector<std::string> names;
  ReadPolicy({}, names);
  return names;
}

}  // namespace meltrun::optimize
