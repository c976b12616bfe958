#pragma once

#include "cli/session.h"
#include "table/live/table_reader.h"

// The options of the commands that read uncommitted rows.
namespace meltrun::cli {

// `others`, and after them --committed and --sync.
std::vector<Option> WithReadModeOptions(std::vector<Option> others);
table::ReadMode ReadModeIn(const Arguments& arguments);

// The settings for the tokens that a pipeline's server on another machine may need.
std::vector<Option> ReaderTokenOptions();
// The least powerful of the tokens in `settings`, or "" if there is none.
std::string ReaderTokenIn(const Arguments& settings);

}  // namespace meltrun::cli
