#pragma once

#include "ingest/source/source.h"

// The start of a CSV file. Where `delimiter` is 0, the file tells it.
namespace meltrun::ingest {

// Without a byte-order mark, empty rows, and Excel's line like "sep=;".
std::string_view FromHeaderRow(std::string_view start);
char CsvDelimiterOf(std::string_view start, char delimiter);

// Throws for a row that cannot name columns.
std::vector<std::string> CsvNamesIn(std::string_view row, char delimiter);
// Throws if the first rows of `text` are narrower than those below, as a title is.
void RefuseTitleRows(std::string_view text, char delimiter, bool is_delimiter_given);
// The first column with a value like 1,5 in the first rows of `text`, which follow the header row.
std::optional<std::string> ColumnWithDecimalComma(std::string_view text, const CsvHeader& header);

}  // namespace meltrun::ingest
