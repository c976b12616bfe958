#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ingest/decode/layout.h"
#include "ingest/decode/source_table.h"

namespace meltrun::ingest {

// What one record says about its stream, found out slowly and with care for the wording of errors.
struct Sighting {
  Dialect dialect;
  bool has_value = false;
  bool has_new_row = false;
  bool needs_table = true;  // A truncate or a message does not.
  bool truncates = false;   // Set only for Canal and Maxwell.
  EventFacts facts;
  std::optional<Columns> schema;
  Defaults defaults;                 // Those that the schema gives.
  std::vector<std::string> columns;  // In the record's order.
  std::vector<std::string> key;      // The columns that its message key or the event itself names.
};

// Throws if the record is malformed, or is of another kind than those before it.
Sighting Sight(const Layout& layout, const Block& block, uint32_t record);

}  // namespace meltrun::ingest
