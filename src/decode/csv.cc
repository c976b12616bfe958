#include "decode/csv.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>

namespace meltrun::ingest {
namespace {

// The index of the quote that closes the one at the start of `text`, or npos.
size_t ClosingQuote(std::string_view text) {
  size_t quote = text.find('"', 1);
  while (quote != std::string_view::npos && text.substr(quote + 1).starts_with('"')) quote = text.find('"', quote + 2);
  return quote;
}

}  // namespace

size_t EndOfCsvRow(std::string_view text, const CsvHeader& header) {
  for (size_t from = 0;;) {
    const size_t newline = text.find('\n', from);
    const size_t quote = text.substr(0, newline).find('"', from);
    if (quote == std::string_view::npos) return newline;
    size_t start = quote;
    while (header.is_padded && start > 0 && text[start - 1] == ' ') --start;
    const bool opens = start == 0 || text[start - 1] == header.delimiter;
    const size_t length = opens ? ClosingQuote(text.substr(quote)) : 0;
    if (length == std::string_view::npos) return length;
    from = quote + length + 1;
  }
}

std::optional<std::string> WithDecimalPoint(std::string_view cell) {
  // Three points without a comma may be an IP address.
  static const RE2 kNumber(R"(-?((0|[1-9]\d*|[1-9]\d{0,2}(\.\d{3})+),\d+|[1-9]\d{0,2}(\.\d{3}){1,2}))");
  if (!RE2::FullMatch(cell, kNumber)) return std::nullopt;
  return absl::StrReplaceAll(cell, {{".", ""}, {",", "."}});
}

bool HasAmbiguousPoint(std::string_view cell) {
  return std::ranges::count(cell, '.') == 1 && !cell.contains(',') && WithDecimalPoint(cell);
}

bool CsvCells::Next() {
  if (has_ended_) return false;
  while (is_padded_ && rest_.starts_with(' ')) rest_.remove_prefix(1);
  is_quoted_ = rest_.starts_with('"');
  size_t end = is_quoted_ ? ClosingQuote(rest_) : std::min(rest_.find(delimiter_), rest_.size());
  if (end == std::string_view::npos) throw Error("a quote in the row is never closed", {Remedy::EditInput()});
  text_ = is_quoted_ ? rest_.substr(1, end++ - 1) : rest_.substr(0, end);
  if (is_quoted_ && text_.contains('"')) text_ = unescaped_ = absl::StrReplaceAll(text_, {{"\"\"", "\""}});
  while (is_padded_ && !is_quoted_ && text_.ends_with(' ')) text_.remove_suffix(1);
  while (is_quoted_ && end < rest_.size() && rest_[end] != delimiter_ && rest_[end] == ' ') ++end;
  has_ended_ = end == rest_.size();
  if (!has_ended_ && rest_[end] != delimiter_)
    throw Error("the row has text after a closing quote",
                {Remedy::EditInput(R"(Write a quote within quotes twice, as in "5"" nail".)")});
  rest_.remove_prefix(std::min(end + 1, rest_.size()));
  return true;
}

}  // namespace meltrun::ingest
