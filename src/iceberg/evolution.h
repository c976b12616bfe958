#pragma once

#include <vector>

#include "iceberg/metadata.h"

namespace meltrun::iceberg {

// The attribute of a field that gives its value in rows that were written before the field was added.
inline constexpr const char* kInitialDefault = "initial-default";

// Changes the current schema so that it can hold rows of type `wanted`: adds the missing fields and widens the narrower
// ones. The fields of `wanted` have no ids, and are matched by name.
//
// Where Iceberg has no promotion from a field's type to the wanted one, the field is replaced by a new field of the
// same name. Returns the old ids of the replaced fields. Files that hold their values must be rewritten in the same
// commit.
std::vector<int> EvolveSchema(TableMetadata& table, const Type& wanted);

// Undoes those replacements: gives `now` the fields that the earlier row type `then` has in their places. Returns their
// dotted names.
std::vector<std::string> RestoreReplacedColumns(Type& now, const Type& then);

// Removes a top-level column from the current schema, if it is there. Throws if the table's key or layout needs it.
void DropColumn(TableMetadata& table, const std::string& name);

// Whether files written with type `from` can be read as type `to`. Field ids are ignored.
bool CanWiden(const Type& from, const Type& to);

// Makes the current schema exactly `wanted`, with the columns `key` as its identifier fields. An existing column keeps
// its id and values if it can be widened to the wanted column of the same name. Otherwise it is dropped, which throws
// if the table is partitioned or sorted by it. `new_names` renames some columns first, by their field ids.
void ConformSchema(TableMetadata& table, const Type& wanted, const std::vector<std::string>& key,
                   const std::map<int, std::string>& new_names = {});

// Adds `schema` to those of a table or a view, and returns its id. If there is an equal one already, returns its id.
int AddSchema(std::vector<Schema>& schemas, Schema schema);
// Adds `schema` as AddSchema does, and makes it the current schema.
void SetCurrentSchema(TableMetadata& table, Schema schema);

// Adds a partition spec to the table and returns its id. If the table has an equal spec already, returns that one's id.
int AddSpec(TableMetadata& table, std::vector<PartitionField> fields);

// Sets the partitioning of files written from now on. A field that an earlier spec also has keeps its id and its name.
void SetDefaultSpec(TableMetadata& table, std::vector<PartitionField> fields);

// Assigns ids to the fields of a file that was written without them. `mapping` is the table's
// `schema.name-mapping.default`.
void ApplyNameMapping(const Json& mapping, Type& file_type);

}  // namespace meltrun::iceberg
