#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "connectors/records/source.h"

// Splits text into records. The text must start at a record boundary.
namespace meltrun::ingest {

// What follows the text that is being split. This decides whether an unterminated last record is taken.
enum class TextEnd {
  kMore,    // More text, which has not been read yet.
  kPaused,  // Nothing now, but the file may grow.
  kFinal,   // Nothing: the input has ended.
};

// Where in its file a piece of JSON text starts: at the very start, within a top-level array, or later and in no array.
enum class JsonPlace { kFileStart, kInArray, kBetweenLines };

// The result of splitting text into records.
struct CutText {
  std::vector<Record> records;   // Their offsets count from the start of the text.
  size_t size = 0;               // How many bytes were consumed. The rest is left for the next call.
  int64_t newlines = 0;          // How many newlines the consumed bytes have.
  size_t array_items = 0;        // How many of the first records are items of a JSON array.
  std::optional<Error> failure;  // Why the text after the records cannot be split.
};

// Makes a record of each line that is not blank.
CutText CutRawLines(std::string_view text, TextEnd end);
// Makes a record of each row after the first `skipped` bytes, except for empty rows and repeats of the header row.
CutText CutCsvRows(std::string_view text, TextEnd end, const CsvHeader& header, size_t skipped);
// Accepts one object on each line, objects that span lines, and arrays of objects at the start of a file. Any other
// line becomes a record by itself, which decoding will refuse.
CutText CutJsonRecords(std::string_view text, TextEnd end, JsonPlace place);

}  // namespace meltrun::ingest
