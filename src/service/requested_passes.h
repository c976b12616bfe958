#pragma once

#include <map>

#include "service/maintenance.h"

namespace meltrun::service {

// Runs the optimizer on a table when a user requests it through the API: in the background, within the table's group.
// The table need not be one that this process maintains.
class RequestedPasses {
 public:
  RequestedPasses(const table::Environment& environment, Maintenance& maintenance, Logger log)
      : environment_(environment), maintenance_(maintenance), log_(std::move(log)) {}

  // Starts a pass. Without `mode`, the optimizer chooses one. Throws if the table's group is not in this process, or a
  // requested pass is still running on the table.
  void Start(const catalog::TableName& name, std::optional<optimize::Mode> mode);
  // Cancels the table's pass, whether a user or its maintainer started it. Returns false if none is under way.
  bool Cancel(const catalog::TableName& name);
  // The table's pass that is under way, and how its last requested pass ended.
  Json StatusOf(const catalog::TableName& name) const;

 private:
  struct RequestedPass {
    std::optional<std::string> outcome;  // Unset while the pass runs.
    std::jthread thread;
  };

  const table::Environment& environment_;
  Maintenance& maintenance_;
  const Logger log_;
  mutable std::mutex mutex_;
  std::map<catalog::TableName, RequestedPass> requested_;
};

}  // namespace meltrun::service
