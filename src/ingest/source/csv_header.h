#pragma once

#include "ingest/source/source.h"

// What the first rows of a CSV file say about it. `start` is some whole rows from the start of the file.
namespace meltrun::ingest {

enum class HeaderRow { kAuto, kYes, kNo };

// What the user has said.
struct CsvOptions {
  char delimiter = 0;  // With 0, the first row tells.
  bool has_decimal_commas = false;
  HeaderRow header = HeaderRow::kAuto;
  std::vector<std::string> declared_names;  // Without a header row, those of all columns.
};

// Without a byte-order mark, empty rows, and Excel's line like "sep=;".
std::string_view FromFirstRow(std::string_view start);

// Only the delimiter and the padding, which is enough to find the ends of rows. `start` may end anywhere.
CsvHeader CsvSyntaxOf(std::string_view start, const CsvOptions& options);
// Throws for a first row that cannot name columns.
CsvHeader CsvHeaderIn(std::string_view start, const CsvOptions& options);

// Whether more rows would change nothing for the functions here.
bool HasRowsEnough(std::string_view start, const CsvHeader& header);
// Throws if the first row may be data or a title, or if another delimiter fits as well. `earlier` is the part of
// `start` that has passed before.
void RequireUnambiguous(std::string_view start, std::string_view earlier, const CsvOptions& options);

}  // namespace meltrun::ingest
