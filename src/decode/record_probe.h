#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decode/layout.h"
#include "decode/source_table.h"

namespace meltrun::ingest {

// What one record reveals about its stream: its style, source, columns and key. The LayoutResolver builds layouts from
// it.
struct RecordProbe {
  Dialect dialect;
  bool has_value = false;  // False for a tombstone or a status message.
  bool has_new_row = false;
  bool needs_table = true;  // False for an event that needs no table to be created, such as a truncate.
  bool truncates = false;   // Set only for Canal and Maxwell.
  EventFacts facts;
  std::optional<Columns> schema;     // The row's schema, if the record has or names one.
  Defaults defaults;                 // The default values in that schema.
  std::vector<std::string> columns;  // The names of the row's columns, in the record's order.
  std::vector<std::string> key;      // The key columns that the message key or the event itself names.
};

// Parses one record slowly, so as to give precise errors. Throws if the record is malformed, or is a change event of
// another style than the records before it.
RecordProbe ProbeRecord(const Layout& layout, const Block& block, uint32_t record);

}  // namespace meltrun::ingest
