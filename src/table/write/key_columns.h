#pragma once

#include <string>
#include <vector>

#include "table/table.h"

namespace meltrun::table {

// Identifier fields must be required, which the columns of an existing table cannot be made.
inline constexpr const char* kKeyProperty = "meltrun.key-field-ids";

// The table's identifier fields, or else the key that it was last upserted by. None if it has neither.
std::vector<std::string> KeyColumns(const iceberg::TableMetadata& table);

// A struct of the current schema's columns with these names.
iceberg::Type KeyNamed(const iceberg::TableMetadata& table, const std::vector<std::string>& names);

// What the index of the table's key has on this machine's disk.
int64_t KeyIndexBytes(const Table& table);

// Spares a running writer from reading the keys of `files` after they are committed. Without one, it does nothing.
void IndexAhead(const Table& table, const std::vector<iceberg::DataFile>& files);

}  // namespace meltrun::table
