#pragma once

#include <string_view>

#include "decode/change_builder.h"

// Reads records in JSON with simdjson. Each text must be followed by kRecordPadding readable bytes.
namespace meltrun::ingest {

// Starts to parse `text`. The document is valid until this thread calls IterateJson again.
simdjson::ondemand::document IterateJson(std::string_view text);

// Like IterateJson, but with a second parser, for JSON inside a string of the record that is being read. This text
// needs no padding.
simdjson::ondemand::document IterateInnerJson(std::string_view text);

// Reads a record's value, a row or a change event, into `changes`. Returns false if the record has an outdated schema,
// so that another record with the same schema may still need a new layout.
bool ReadJsonValue(std::string_view value, ChangeBuilder& changes);
// Throws a LayoutMismatch unless the layout has accepted the member names of a message key. If the key has
// kShardColumn, supplies its value to `changes`. `visit_value` is called with the key's other values.
void CheckJsonKey(simdjson::ondemand::value key, ChangeBuilder& changes,
                  const std::function<void(simdjson::ondemand::value&)>& visit_value = nullptr);
// Reads a message key as the key of the row to delete. A key that is not a JSON object is the key column's value.
void ReadJsonKey(std::string_view key, ChangeBuilder& changes);
// Reads a dumped Kafka record, {"key": ..., "value": ...}, into `changes`.
void ReadJsonDump(std::string_view line, ChangeBuilder& changes);

}  // namespace meltrun::ingest
