#pragma once

#include <map>
#include <set>

#include "catalog/catalog.h"

namespace meltrun::ingest::mirror {

// What a mirror remembers from one attempt to the next.
struct History {
  // The latest copies of one table, whether they have succeeded or not.
  struct Copies {
    int count = 0;  // How many have followed each other closely.
    int64_t last_end_ms = 0;
    int64_t next_start_ms = 0;  // No copy starts before this.
  };

  std::map<catalog::TableName, Copies> copies;
  std::map<catalog::TableName, int64_t> audit_due_ms;
  int64_t audit_rest_until_ms = 0;
  std::set<std::string> told;  // The messages that are given only once.
};

}  // namespace meltrun::ingest::mirror
