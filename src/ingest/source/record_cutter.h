#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "ingest/source/source.h"

// Finds where the records of some text start and end. The text starts where a record may.
namespace meltrun::ingest {

// What follows the text.
enum class TextEnd {
  kMore,    // More of it, which has not been read yet.
  kPaused,  // Nothing now, but the file may grow.
  kFinal,
};

// Where some JSON text starts.
enum class JsonPlace { kFileStart, kInArray, kBetweenLines };

struct CutText {
  std::vector<Record> records;   // Their offsets count from the start of the text.
  size_t size = 0;               // The text after this much is left for the next time.
  int64_t newlines = 0;          // Within `size`.
  size_t array_items = 0;        // This many of the first records are the items of a JSON array.
  std::optional<Error> failure;  // Why the text after the records cannot be cut.
};

CutText CutRawLines(std::string_view text, TextEnd end);
// The rows start after `skipped` bytes.
CutText CutCsvRows(std::string_view text, TextEnd end, const CsvHeader& header, size_t skipped);
// Takes an object for each line, objects that span lines, and arrays of objects at the start of a file. A line that
// starts none of those is a record by itself, for decoding to refuse.
CutText CutJsonRecords(std::string_view text, TextEnd end, JsonPlace place);

}  // namespace meltrun::ingest
