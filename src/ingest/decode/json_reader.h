#pragma once

#include <string_view>

#include "ingest/decode/change_builder.h"

// Records in JSON. Each must be followed by kRecordPadding readable bytes.
namespace meltrun::ingest {

// It lasts until this thread asks for the next.
simdjson::ondemand::document IterateJson(std::string_view text);

// The same for JSON inside a string of the record that is being read. This text needs no padding.
simdjson::ondemand::document IterateInnerJson(std::string_view text);

// Returns false if records that look like this one may still need another layout.
bool ReadJsonValue(std::string_view value, ChangeBuilder& changes);
// Requires the names in a message key to be known, and supplies the shard that it names. `learn` gets each other value.
void CheckJsonKey(simdjson::ondemand::value key, ChangeBuilder& changes,
                  const std::function<void(simdjson::ondemand::value&)>& learn = nullptr);
// One that is not JSON is taken as the text of the key column.
void ReadJsonKey(std::string_view key, ChangeBuilder& changes);
// {"key": ..., "value": ...}
void ReadJsonDump(std::string_view line, ChangeBuilder& changes);

}  // namespace meltrun::ingest
