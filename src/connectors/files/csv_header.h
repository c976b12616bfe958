#pragma once

#include "connectors/records/source.h"

// Infers the delimiter, the column names and the style of values of a CSV file from its first rows. In these functions,
// `start` is the beginning of the file, and ends at the end of a row unless stated otherwise.
namespace meltrun::ingest {

// Whether the first row names the columns. kAuto assumes that it does, but fails if the row looks like data.
enum class HeaderRow { kAuto, kYes, kNo };

// The CSV options that the user has given.
struct CsvOptions {
  char delimiter = 0;  // 0 to infer the delimiter from the first row.
  bool has_decimal_commas = false;
  HeaderRow header = HeaderRow::kAuto;
  std::vector<std::string> declared_names;  // The columns in --schema. Without a header row, these must be all.
};

// Returns `start` without a leading byte-order mark, empty rows, and Excel's "sep=;" line.
std::string_view FromFirstRow(std::string_view start);

// Infers only the delimiter and the padding, which are enough to find where rows end. `start` may end anywhere.
CsvHeader CsvSyntaxOf(std::string_view start, const CsvOptions& options);
// Infers the whole header. Throws if the first row should name the columns but cannot, as when a name occurs twice.
CsvHeader CsvHeaderIn(std::string_view start, const CsvOptions& options);

// Whether `start` has as many rows as the functions in this file ever examine.
bool HasEnoughRows(std::string_view start, const CsvHeader& header);
// Throws if the first row may be data or a title, or if another delimiter fits equally well. `earlier` is the prefix of
// `start` that has already passed this check.
void RequireUnambiguous(std::string_view start, std::string_view earlier, const CsvOptions& options);

}  // namespace meltrun::ingest
