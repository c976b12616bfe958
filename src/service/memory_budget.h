#pragma once

#include "service/group.h"

namespace meltrun::service {

// Divides the process's memory between optimizer groups and pipelines, and returns the bytes for each pipeline.
//
// Adds the default group to `groups` if it is absent, and fills in the `memory_bytes` and `threads` that are zero.
// Groups with memory of their own keep it. Of the rest, the other groups share half and the pipelines half; if either
// side has no members, the other gets all. Throws a usage error if the groups ask for more than the process has.
int64_t DivideBudget(const table::Environment& environment, size_t pipelines, std::vector<Group::Options>& groups);

}  // namespace meltrun::service
