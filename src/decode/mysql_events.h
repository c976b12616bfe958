#pragma once

#include "decode/change_builder.h"

// The events of Canal and of Maxwell. Both have the new row in "data", and in "old" only the columns that changed.
namespace meltrun::ingest {

// Reads one event into `changes`. An event of Canal may change several rows.
void ReadMysqlEvent(const simdjson::ondemand::object& object, ChangeBuilder& changes);

// The columns that the "mysqlType" member of a Canal event describes. Canal sends all values as text.
Columns ColumnsOfMysqlTypes(const Json& types);

}  // namespace meltrun::ingest
