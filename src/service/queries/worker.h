#pragma once

#include "base/json.h"
#include "table/table.h"

namespace meltrun::service {

// The main function of a worker process. It does the jobs that come on standard input, and writes their results to
// standard output, until the input ends.
//
// The first frame has the worker's settings. `open` is given them once the process is limited, and returns the
// environment, whose memory and threads must be as the settings say.
void RunQueryWorker(const std::function<const table::Environment&(const Json& settings)>& open);

}  // namespace meltrun::service
