#pragma once

#include <string>

#include "optimize/optimizer.h"

// Optimizing as the commands show it.
namespace meltrun::cli {

optimize::Report OptimizeWithProgress(table::Table& table, bool dry_run);
std::string Describe(const optimize::Report& report);

}  // namespace meltrun::cli
