#pragma once

#include <string_view>

#include "ingest/decode/change_builder.h"

// Records in JSON. Each must be followed by kRecordPadding readable bytes.
namespace meltrun::ingest {

// It lasts until this thread asks for the next.
simdjson::ondemand::document IterateJson(std::string_view text);

void ReadJsonValue(std::string_view value, ChangeBuilder& changes);
// One that is not JSON is taken as the text of the key column.
void ReadJsonKey(std::string_view key, ChangeBuilder& changes);
// {"key": ..., "value": ...}
void ReadJsonDump(std::string_view line, ChangeBuilder& changes);

}  // namespace meltrun::ingest
