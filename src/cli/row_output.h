#pragma once

#include <functional>

#include "base/arrow.h"
#include "base/thread_pool.h"
#include "cli/command.h"
#include "iceberg/type.h"

namespace meltrun::cli {

// The formats in which commands print rows. kSafeCsv keeps spreadsheets from running a value as a formula.
enum class RowFormat { kTable, kCsv, kSafeCsv, kJsonLines, kParquet, kArrow, kJsonArray };

Option FormatOption();
// The format that --format names, or else a JSON array if `wants_json`. Refuses to send a binary format to a terminal.
RowFormat ChooseFormat(const Arguments& arguments, bool wants_json);

// Prints each batch that `next` returns as soon as it comes, until `next` returns null. `row` is the rows' type.
void PrintRows(RowFormat format, const iceberg::Type& row, ThreadPool& pool, const std::function<BatchPtr()>& next);

}  // namespace meltrun::cli
