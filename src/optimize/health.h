#pragma once

#include <string>
#include <vector>

#include "optimize/policy.h"
#include "table/table.h"

namespace meltrun::optimize {

// How close a table is to reading as fast as it could, from its metadata alone.
struct Health {
  struct Flaw {
    int points = 0;
    std::string reason;
  };

  int score = 100;  // Less the points of each flaw.
  std::vector<Flaw> flaws;

  static Health Of(const table::Table& table, const Policy& policy);
};

}  // namespace meltrun::optimize
