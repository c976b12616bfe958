#pragma once

#include "table/write/table_writer.h"

namespace meltrun::table {

// Gives `writer`, whose rule keeps old rows, the changes that make the table's current rows equal to those of `copy`.
// A row that the copy lacks is deleted at `time_us`. Nothing may be pending.
void ReplaceCurrentRows(const Table& table, TableWriter& writer, const MergeRule& rule,
                        const std::vector<std::string>& key, const LoadedFiles& copy, int64_t time_us);

}  // namespace meltrun::table
