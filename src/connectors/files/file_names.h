#pragma once

#include <string_view>

#include "connectors/records/source.h"

// Infers facts about files from their names. A `path` may also be a location, like s3://bucket/key.
namespace meltrun::ingest {

// Whether the name ends in .csv or .tsv, apart from any suffix that rotation or compression has added.
bool IsNamedAsCsv(std::string_view path);

// Returns the column values in Hive-style folder names like region=eu. Percent-encoding and Hive's name for null are
// decoded.
FolderColumns FolderColumnsOf(std::string_view path);

// Whether `path` could be a new name for `original` that keeps its stem, as app.log.1.gz, app-2024.log and done/app.log
// are for app.log.
bool IsNamedAfter(std::string_view path, std::string_view original);
// Whether `path` is named after `original` and has a number or a date after the stem, as log rotation would add.
bool IsRotatedName(std::string_view path, std::string_view original);
// Whether two paths differ only in their digits and their compression suffix.
bool AreInSameSeries(std::string_view a, std::string_view b);
// Returns the 2 of app.log.2.gz, where a higher number means an older file. Returns 0 if the name has a date or no
// number.
int RotationNumberOf(std::string_view path);

}  // namespace meltrun::ingest
