#pragma once

#include <string>
#include <vector>

#include "optimize/policy.h"
#include "table/sort/row_order.h"
#include "table/table.h"

namespace meltrun::optimize {

// A score of how close a table is to reading as fast as it could, computed from its metadata alone.
struct Health {
  // Something that slows reads, such as small files or deletes, and the points that it costs.
  struct Flaw {
    int points = 0;
    std::string reason;
  };

  int score = 100;  // 100 minus the points of all flaws.
  std::vector<Flaw> flaws;

  static Health Of(const table::Table& table, const Policy& policy);
};

// How well a table's files are sorted in some order.
struct OrderStats {
  double overlap = 0;  // The average number of other files in its partition that a file's bounds overlap.
  int64_t unsorted_files = 0;
  int64_t unsorted_bytes = 0;

  static OrderStats Of(const table::Table& table, const table::RowOrder& order);
};

}  // namespace meltrun::optimize
