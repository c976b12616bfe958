#pragma once

#include <memory>
#include <vector>

#include "cli/session.h"
#include "optimize/executor.h"

namespace meltrun::cli {

// The options that choose where the optimizer's tasks run, for `meltrun optimize` and for an optimizer group.
std::vector<Option> ExecutorOptionList();

// The Spark or Flink executor that `arguments` choose, or null if tasks run on this process's threads. `threads` holds
// the --threads option, which sets how many tasks run at once. `notify` gets the engine's news for the user.
std::shared_ptr<optimize::Executor> ExecutorIn(Session& session, const Arguments& arguments, const Arguments& threads,
                                               std::function<void(const std::string&)> notify);

}  // namespace meltrun::cli
