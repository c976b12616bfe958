#include "service/memory_budget.h"

namespace meltrun::service {

int64_t DivideBudget(const table::Environment& environment, size_t pipelines, std::vector<Group::Options>& groups) {
  using Options = Group::Options;
  if (!std::ranges::contains(groups, optimize::kDefaultGroup, &Options::name))
    groups.push_back({optimize::kDefaultGroup, 0});
  int64_t left = environment.memory_bytes;
  for (const Options& group : groups) left -= group.memory_bytes;
  if (left < 0) {
    throw Error::Usage(fmt::format("the groups' memory comes to more than the {} of this process",
                                   FormatBytes(environment.memory_bytes)),
                       "Give them less, or raise memory.");
  }
  constexpr int64_t kShareMin = 8 * kMiB;
  const int divisor = pipelines > 0 ? 2 : 1;  // Pipelines, if there are any, get half.
  const int64_t unsized = std::ranges::count(groups, 0, &Options::memory_bytes);
  const int64_t for_groups = unsized > 0 ? left / divisor : 0;
  for (Options& group : groups) {
    if (group.memory_bytes == 0) group.memory_bytes = for_groups / unsized;
    group.memory_bytes = std::max(group.memory_bytes, kShareMin);
    if (group.threads == 0) group.threads = std::max(1, environment.pool.size() / divisor);
  }
  return std::max(kShareMin, (left - for_groups) / std::max<int64_t>(1, static_cast<int64_t>(pipelines)));
}

}  // namespace meltrun::service
