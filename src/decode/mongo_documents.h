#pragma once

#include "decode/change_builder.h"

// Debezium's events from MongoDB. Their rows and keys are strings that hold MongoDB's extended JSON.
namespace meltrun::ingest {

// The field that identifies a MongoDB document, and so the table's key.
inline constexpr const char* kDocumentKey = "_id";

// Appends the document in `text` to `row`, as a struct.
void AppendDocument(std::string_view text, ValueDecoder& row);

// Takes `text`, the "id" member of a message key, as the key of the row to delete.
void ReadDocumentKey(std::string_view text, ChangeBuilder& changes);

// Appends an object like {"$oid": ...} as the value that it stands for. For any other object it reads nothing, and
// returns false.
bool AppendExtendedJson(simdjson::ondemand::value& object, ValueDecoder& column);

}  // namespace meltrun::ingest
