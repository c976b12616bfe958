#pragma once

#include <string>

#include "base/meter.h"
#include "optimize/clean/cleaner.h"
#include "optimize/optimizer.h"

// How the commands show optimizing and cleaning.
namespace meltrun::cli {

// The account that is charged for optimizing and cleaning `table`: that of its optimizer group.
Account MaintenanceAccountOf(const table::Table& table);

// Optimizes the table, and shows progress and retries on standard error.
optimize::PassReport OptimizeWithProgress(table::Table& table, optimize::Options options);

// Describes a dry run in lines of text: why each partition would be rewritten, which files, and how many bytes.
std::string DescribePlans(const table::Table& table, const optimize::PassReport& report);
Json PlansToJson(const table::Table& table, const std::vector<optimize::PartitionPlan>& plans);

// Describes a cleaning in lines of text. For a dry run, they name the files.
std::string DescribeCleaning(const table::Table& table, const optimize::CleaningReport& report, bool dry_run);
Json ToJson(const optimize::CleaningReport& report);

}  // namespace meltrun::cli
