#pragma once

// Which columns are a table's key.

#include <string>
#include <vector>

#include "table/table.h"

namespace meltrun::table {

// Lists the key's field ids in a table without identifier fields. Identifier fields must be required, and the columns
// of an existing table cannot be made required.
inline constexpr const char* kKeyProperty = "meltrun.key-field-ids";

// Returns the field ids that kKeyProperty lists, or none if it is not set.
std::vector<int> KeyPropertyIds(const iceberg::TableMetadata& table);

// Returns the names of the table's identifier fields, or else of the key that it was last upserted by. Empty if it has
// neither, or if one of the columns has been dropped.
std::vector<std::string> KeyColumns(const iceberg::TableMetadata& table);

// Returns a struct of the current schema's columns with these names.
iceberg::Type KeyNamed(const iceberg::TableMetadata& table, const std::vector<std::string>& names);
// Records the columns with these names as the key, in kKeyProperty.
void SetKeyProperty(iceberg::TableMetadata& table, const std::vector<std::string>& names);

// The size on this machine's disk of the table's key index, which maps each key to the file and position of its row.
int64_t KeyIndexBytes(const Table& table);

// Indexes the keys of `files`, which are about to be committed, so that a running writer need not read them to
// find the rows that its upserts replace. Does
// nothing if no writer is using the key index, or if the files have few rows.
void PrebuildKeyIndex(const Table& table, const std::vector<iceberg::DataFile>& files);

}  // namespace meltrun::table
