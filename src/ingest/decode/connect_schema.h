#pragma once

#include "ingest/decode/columns.h"

namespace meltrun::ingest {

// The columns of a Kafka Connect struct schema, with Debezium's logical types. All are optional.
// Format version 2 has no nanosecond timestamps.
Columns ColumnsOfConnectSchema(const Json& schema, int format_version);

}  // namespace meltrun::ingest
