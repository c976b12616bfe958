#pragma once

#include <vector>

#include "iceberg/metadata.h"

namespace meltrun::iceberg {

// The attribute of a field that gives its value in rows that were written before the field was added.
inline constexpr const char* kInitialDefault = "initial-default";

// Makes the current schema able to hold rows of type `wanted`, whose fields go by name and have no ids: it adds the
// fields that are missing and widens those that are narrower.
//
// Where Iceberg has no promotion from a field's type to the wanted one, the field is replaced by a new one of the same
// name, and its old id is returned. Files that hold values of it must then be rewritten in the same commit.
std::vector<int> EvolveSchema(TableMetadata& table, const Type& wanted);

// Removes a top-level column from the current schema, if it is there. Throws if the table's key or layout needs it.
void DropColumn(TableMetadata& table, const std::string& name);

// Whether files that were written with a type can be read as another. Field ids play no part.
bool CanWiden(const Type& from, const Type& to);

// Makes the current schema exactly `wanted`, identified by the columns `key`. A column stays the same one if it can be
// widened to the one of its name, and otherwise its values are gone.
void ConformSchema(TableMetadata& table, const Type& wanted, const std::vector<std::string>& key);

// Returns its id, which is its old one if the table has had it.
int AddSchema(TableMetadata& table, Schema schema);
void SetCurrentSchema(TableMetadata& table, Schema schema);

// Returns its id, which is its old one if the table has had it.
int AddSpec(TableMetadata& table, std::vector<PartitionField> fields);
// The id of a spec without fields, which is added if the table has none.
int EnsureUnpartitionedSpec(TableMetadata& table);

// For the files written from now on. A field that an earlier spec has keeps its id and its name.
void SetDefaultSpec(TableMetadata& table, std::vector<PartitionField> fields);

// Gives the fields of a file that was written without ids those that `schema.name-mapping.default` lists.
void ApplyNameMapping(const Json& mapping, Type& file_type);

}  // namespace meltrun::iceberg
