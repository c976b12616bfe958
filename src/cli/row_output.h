#pragma once

#include <functional>

#include "base/arrow.h"
#include "base/thread_pool.h"
#include "cli/command.h"
#include "iceberg/type.h"

namespace meltrun::cli {

enum class RowFormat { kTable, kCsv, kSafeCsv, kJsonLines, kParquet, kArrow, kJsonArray };

Option FormatOption();
// By --format, or else by --json. Refuses to send a binary format to a terminal.
RowFormat ChooseFormat(const Arguments& arguments, bool wants_json);

// A value that is not null, as a table shows it.
std::string CellText(const iceberg::Type& type, const arrow::Array& column, int64_t row);

// Prints the batches that `next` gives, as they come, until it gives null.
void PrintRows(RowFormat format, const iceberg::Type& row, ThreadPool& pool, const std::function<BatchPtr()>& next);

}  // namespace meltrun::cli
