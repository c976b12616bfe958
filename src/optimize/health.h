#pragma once

#include <string>
#include <vector>

#include "optimize/policy.h"
#include "table/sort/row_order.h"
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

// How well a table's files keep to an order.
struct Orderliness {
  double overlap = 0;  // The other files of its partition that a file's bounds overlap, on average.
  int64_t unsorted_files = 0;
  int64_t unsorted_bytes = 0;

  static Orderliness Of(const table::Table& table, const table::RowOrder& order);
};

}  // namespace meltrun::optimize
