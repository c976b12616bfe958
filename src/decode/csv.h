#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decode/block.h"

// CSV as in RFC 4180, with any delimiter.
namespace meltrun::ingest {

// The index of the newline that ends the first row of `text`, which is the first one outside quotes, or npos.
size_t EndOfCsvRow(std::string_view text, const CsvHeader& header);

// Strips all carriage returns from the end of `row`. Some writers on Windows leave two.
inline std::string_view WithoutCarriageReturns(std::string_view row) {
  while (row.ends_with('\r')) row.remove_suffix(1);
  return row;
}

// Rewrites a number that has a decimal comma, or points between thousands: "1.234,5" gives "1234.5". Empty for any
// other text.
std::optional<std::string> WithDecimalPoint(std::string_view cell);

// Whether `cell` is a number like 1,5 or 1.234,5.
inline bool HasDecimalComma(std::string_view cell) { return cell.contains(',') && WithDecimalPoint(cell); }
// Whether `cell` is a number like 1.234, which means 1234 where numbers have decimal commas.
bool HasAmbiguousPoint(std::string_view cell);

// Iterates over the cells of one CSV row.
class CsvCells {
 public:
  CsvCells(std::string_view row, const CsvHeader& header)
      : rest_(row), delimiter_(header.delimiter), is_padded_(header.is_padded) {}

  // Moves to the next cell, or returns false if there is none. Throws for a misplaced quote.
  bool Next();
  // The current cell without its quotes and escapes. Valid until the next call of Next.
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
