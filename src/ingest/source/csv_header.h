#pragma once

#include "ingest/source/source.h"

// The start of a CSV file. Where `delimiter` is 0, the file tells it.
namespace meltrun::ingest {

// Without a byte-order mark, empty rows, and Excel's line like "sep=;".
std::string_view FromHeaderRow(std::string_view start);
char CsvDelimiterOf(std::string_view start, char delimiter);

// Throws for a row that cannot name columns.
std::vector<std::string> CsvNamesIn(std::string_view row, char delimiter);

// These go by the first rows of `text`, which starts with the header row.

// Whether more rows would change nothing for them.
bool HasRowsEnough(std::string_view text, const CsvHeader& header);
// Throws if the first is a title, or another delimiter fits as well. `earlier` is the part that has passed before.
void RefuseMisreading(std::string_view text, std::string_view earlier, const CsvHeader& header,
                      bool is_delimiter_given);
// Where the file may be meant otherwise than it is read, for notices.
std::vector<std::string> DoubtsAbout(std::string_view text, const CsvHeader& header);
// The first column with a value like 1,5 that counts as text.
std::optional<std::string> ColumnWithDecimalComma(std::string_view text, const CsvHeader& header);

}  // namespace meltrun::ingest
