#pragma once

#include "ingest/decode/change_builder.h"

// Debezium's events from MongoDB. Their rows and keys are strings that hold MongoDB's extended JSON.
namespace meltrun::ingest {

inline constexpr const char* kDocumentKey = "_id";

// Appends a document as a struct.
void AppendDocument(std::string_view text, ValueDecoder& row);

// Reads the "id" of a message key as the key of the row to delete.
void ReadDocumentKey(std::string_view text, ChangeBuilder& changes);

// Appends an object like {"$oid": ...} as the value that it stands for. False, having read nothing, for other objects.
bool AppendExtendedJson(simdjson::ondemand::value& object, ValueDecoder& column);

}  // namespace meltrun::ingest
