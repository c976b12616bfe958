#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ingest/source/source.h"

// CSV as in RFC 4180, with any delimiter.
namespace meltrun::ingest {

// The newline that ends the first row of `text`, which is the first one outside quotes. npos if there is none.
size_t EndOfCsvRow(std::string_view text, const CsvHeader& header);

// Without those at its end. Some writers on Windows leave two.
inline std::string_view WithoutCarriageReturns(std::string_view row) {
  while (row.ends_with('\r')) row.remove_suffix(1);
  return row;
}

// "1234.5" for "1234,5" or "1.234,5". Nothing unless it is such a number, with a comma or points.
std::optional<std::string> WithDecimalPoint(std::string_view cell);

// Whether it is like 1,5 or 1.234,5.
inline bool HasDecimalComma(std::string_view cell) { return cell.contains(',') && WithDecimalPoint(cell); }
// Whether it is like 1.234, which is a thousand times more where numbers have decimal commas.
bool HasAmbiguousPoint(std::string_view cell);

class CsvCells {
 public:
  CsvCells(std::string_view row, const CsvHeader& header)
      : rest_(row), delimiter_(header.delimiter), is_padded_(header.is_padded) {}

  // False after the last. Throws for a quote that is misplaced.
  bool Next();
  // Valid until the next call.
  std::string_view text() const { return text_; }
  bool is_quoted() const { return is_quoted_; }

 private:
  std::string_view rest_;
  char delimiter_;
  bool is_padded_;
  bool has_ended_ = false;
  std::string_view text_;
  bool is_quoted_ = false;
  std::string unescaped_;
};

}  // namespace meltrun::ingest
