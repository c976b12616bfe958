#pragma once

#include <string>
#include <string_view>

#include "ingest/source/source.h"

// What the names of files say. A `path` may also be a location.
namespace meltrun::ingest {

bool IsNamedAsCsv(std::string_view path);

// As Hive names folders: region=eu, with percent-encoding and a word for null.
FolderColumns FolderColumnsOf(std::string_view path);

// Whether `path` could be a new name for `original` that keeps its stem, as app.log.1.gz, app-2024.log and done/app.log
// are for app.log.
bool IsNamedAfter(std::string_view path, std::string_view original);
// Whether it also has a number or a date after the stem, as the names that log rotation gives have.
bool IsRotatedName(std::string_view path, std::string_view original);
// Whether two files of one folder are named alike but for their numbers and their compression.
bool AreOfOneSeries(std::string_view a, std::string_view b);
// The 2 of app.log.2.gz, where a higher number is an older file. 0 for a date, or if there is none.
int RotationNumberOf(std::string_view path);

}  // namespace meltrun::ingest
