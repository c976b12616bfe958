#include "connectors/files/csv_header.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "base/text.h"
#include "decode/csv.h"

namespace meltrun::ingest {
namespace {

struct CsvCell {
  std::string text;
  bool is_quoted = false;

  bool is_empty() const { return text.empty(); }
};
using CsvRow = std::vector<CsvCell>;

constexpr size_t kCheckedRows = 20;
constexpr std::string_view kCsvDelimiters = ",\t;|";

std::string_view TakeCsvRow(std::string_view& text, const CsvHeader& syntax) {
  const std::string_view row = text.substr(0, EndOfCsvRow(text, syntax));
  text.remove_prefix(std::min(row.size() + 1, text.size()));
  return WithoutCarriageReturns(row);
}

CsvRow CellsOf(std::string_view row, const CsvHeader& syntax) {
  CsvRow all;
  for (CsvCells cells(row, syntax); cells.Next();)
    all.emplace_back(std::string(absl::StripAsciiWhitespace(cells.text())), cells.is_quoted());
  return all;
}

// Returns the cells of the first non-empty rows, stopping at a malformed row.
std::vector<CsvRow> FirstCsvRows(std::string_view start, const CsvHeader& syntax) {
  std::vector<CsvRow> rows;
  try {
    for (std::string_view text = FromFirstRow(start); !text.empty() && rows.size() < kCheckedRows;) {
      CsvRow row = CellsOf(TakeCsvRow(text, syntax), syntax);
      if (!std::ranges::all_of(row, &CsvCell::is_empty)) rows.push_back(std::move(row));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): decoding will name its line.
  }
  return rows;
}

// The number of cells in `row`, not counting empty ones at its end.
size_t FilledWidth(const CsvRow& row) {
  return row.rend() - std::ranges::find_if_not(row.rbegin(), row.rend(), &CsvCell::is_empty);
}

// Returns the column names in the header row `first`. An unnamed column is called column0, column1, ..., as in DuckDB.
std::vector<std::string> NamesOf(const CsvRow& first, std::span<const CsvRow> below) {
  size_t width = FilledWidth(first);
  for (const CsvRow& row : below) width = std::max(width, std::min(first.size(), FilledWidth(row)));
  std::vector<std::string> names;
  std::set<std::string> known;
  for (const CsvCell& cell : first | std::views::take(width)) {
    const std::string& name = names.emplace_back(cell.is_empty() ? fmt::format("column{}", names.size()) : cell.text);
    if (known.insert(absl::AsciiStrToLower(name)).second) continue;
    throw Error(fmt::format("the header row has {} twice", name),
                "Give each column a name of its own. If the row is data, give --header no and name all columns in "
                "--schema.");
  }
  return names;
}

// Returns how many empty cells follow the last column, if every row has the same number. In just one row, they may be
// caused by a delimiter within a value.
size_t TrailingDelimitersOf(std::span<const CsvRow> rows, size_t columns) {
  const auto has_trailing_cells = [&](const CsvRow& row) {
    return row.size() == rows[0].size() && FilledWidth(row) <= columns;
  };
  return !rows.empty() && rows[0].size() > columns && std::ranges::all_of(rows, has_trailing_cells)
             ? rows[0].size() - columns
             : 0;
}

void DetectValueStyle(std::span<const CsvRow> rows, CsvHeader& header) {
  static const RE2 kPointed(R"(-?\d+\.\d+([eE][-+]?\d+)?)");
  bool shows_decimal_points = false;
  header.may_have_decimal_commas = header.delimiter != ',' && !header.has_decimal_commas;
  header.quotes_numbers = header.quotes_nulls = !rows.empty();
  for (const CsvRow& row : rows) {
    for (const CsvCell& cell : row | std::views::take(header.names.size())) {
      header.quotes_numbers &= cell.is_quoted || cell.is_empty();
      header.quotes_nulls &= cell.is_quoted;
      if (!header.may_have_decimal_commas) continue;
      header.shows_decimal_commas |= HasDecimalComma(cell.text);
      shows_decimal_points |= RE2::FullMatch(cell.text, kPointed) && !HasAmbiguousPoint(cell.text);
    }
  }
  // Semicolons are the delimiter of countries that write decimal commas.
  header.has_ambiguous_points = header.shows_decimal_commas ||
                                (header.may_have_decimal_commas && header.delimiter == ';' && !shows_decimal_points);
}

bool IsCsvNumber(std::string_view cell) {
  static const RE2 kNumber(R"([-+]?\d+([.,]\d+)*([eE][-+]?\d+)?)");
  return RE2::FullMatch(cell, kNumber);
}

// Whether some cell of the first row looks like a value (a number, a date, a URL and so on), or differs from a cell
// below it at most in its digits.
bool StartsLikeData(const std::vector<CsvRow>& rows) {
  static const RE2 kValue(R"((?i)true|false|\d+[-/.:]\d+[-/.:]\d+.*|\S+@\S+\.\w+|\w+://.*|[\da-f]{8}-[\da-f-]{27})");
  std::vector<CsvRow> below = rows;
  std::erase_if(
      below, [&](const CsvRow& row) { return std::ranges::equal(row, rows[0], {}, &CsvCell::text, &CsvCell::text); });
  for (size_t column = 0; column < rows[0].size(); ++column) {
    const std::string& text = rows[0][column].text;
    const auto is_alike = [&](const CsvRow& row) {
      return column < row.size() && DigitsAsZero(row[column].text) == DigitsAsZero(text);
    };
    if (IsCsvNumber(text) || RE2::FullMatch(text, kValue)) return true;
    if (!text.empty() && std::ranges::any_of(below, is_alike)) return true;
  }
  return false;
}

// Whether some column has values but no name. Leading columns do not count, since pandas leaves its index unnamed.
bool LacksNames(const std::vector<CsvRow>& rows) {
  const CsvRow& first = rows[0];
  for (size_t column = std::ranges::find_if_not(first, &CsvCell::is_empty) - first.begin(); column < first.size();
       ++column) {
    const auto has_value = [&](const CsvRow& row) { return column < row.size() && !row[column].is_empty(); };
    if (first[column].is_empty() && std::ranges::any_of(rows, has_value)) return true;
  }
  return false;
}

// Whether the first row is too narrow: the last two rows have the same larger width, and some row has values beyond the
// end of the first.
bool StartsNarrower(const std::vector<CsvRow>& rows) {
  const auto is_wider = [&](const CsvRow& row) { return FilledWidth(row) > rows[0].size(); };
  return rows.size() >= 3 && rows.back().size() == rows[rows.size() - 2].size() &&
         rows.back().size() > rows[0].size() && std::ranges::any_of(rows, is_wider);
}

// Whether the second row looks like the real header. It must be all words, and either follow a blank line without being
// followed by one, or have only numbers below one of its cells.
bool HasSecondHeader(const std::vector<CsvRow>& rows, std::string_view start, const CsvHeader& syntax) {
  const auto is_word = [](const CsvCell& cell) { return !cell.is_empty() && !IsCsvNumber(cell.text); };
  if (rows.size() < 3 || !std::ranges::all_of(rows[1], is_word)) return false;
  std::string_view text = FromFirstRow(start);
  const auto skip_row_and_blank_lines = [&] {
    TakeCsvRow(text, syntax);
    return std::exchange(text, FromFirstRow(text)).size() > text.size();
  };
  if (skip_row_and_blank_lines() && !skip_row_and_blank_lines()) return true;
  return rows.size() >= 4 && std::ranges::any_of(std::views::iota(0UZ, rows[1].size()), [&](size_t column) {
           return std::ranges::all_of(rows | std::views::drop(2), [&](const CsvRow& row) {
             return column < row.size() && IsCsvNumber(row[column].text);
           });
         });
}

// Throws if another delimiter splits the rows evenly too. A comma is never that other delimiter, because names and
// values often contain commas, while they seldom contain a tab, a semicolon or a bar in every row.
void RequireSingleDelimiter(std::string_view start, char delimiter, size_t columns) {
  for (const char other : kCsvDelimiters.substr(1)) {
    const std::vector<CsvRow> rows = other == delimiter ? std::vector<CsvRow>() : FirstCsvRows(start, {other});
    if (rows.size() < 2 || rows[0].size() < (delimiter == ',' ? 2 : std::max(2UZ, columns))) continue;
    if (!std::ranges::all_of(rows, [&](const CsvRow& row) { return row.size() == rows[0].size(); })) continue;
    const auto shown = [](char one) { return one == '\t' ? "tab" : fmt::format("'{}'", one); };
    throw Error(fmt::format("the values may be delimited by {} or by {}", shown(delimiter), shown(other)),
                fmt::format("Say which, like --delimiter {}.", shown(other)));
  }
}

// Returns the delimiter that the user or Excel's "sep=" line states, or 0.
char StatedDelimiter(std::string_view start, const CsvOptions& options) {
  if (options.delimiter != 0) return options.delimiter;
  const std::string_view preamble = start.substr(0, start.size() - FromFirstRow(start).size());
  const size_t found = preamble.find("sep=");
  return found == std::string_view::npos ? '\0' : preamble[found + 4];
}

}  // namespace

std::string_view FromFirstRow(std::string_view start) {
  static const RE2 kPreamble(R"re((?:\xef\xbb\xbf)?(?:(?:"?sep=.|[ \t,;|]*)"?\r*\n)*)re", RE2::Latin1);
  RE2::Consume(&start, kPreamble);
  return start;
}

CsvHeader CsvSyntaxOf(std::string_view start, const CsvOptions& options) {
  const std::string_view text = FromFirstRow(start);
  std::array<int, 256> counts{};
  std::array<int, 256> unpadded{};
  bool is_quoted = false;
  for (size_t i = 0; i < text.size() && text[i] != '\n'; ++i) {
    is_quoted ^= text[i] == '"';
    if (is_quoted) continue;
    ++counts[static_cast<uint8_t>(text[i])];
    if (i + 1 < text.size() && !std::string_view(" \r\n").contains(text[i + 1]))
      ++unpadded[static_cast<uint8_t>(text[i])];
  }
  CsvHeader syntax{.delimiter = StatedDelimiter(start, options), .has_decimal_commas = options.has_decimal_commas};
  if (syntax.delimiter == 0)
    syntax.delimiter = *std::ranges::max_element(kCsvDelimiters, {}, [&](char c) { return counts[c]; });
  syntax.is_padded = syntax.delimiter != ' ' && unpadded[static_cast<uint8_t>(syntax.delimiter)] == 0 &&
                     text.substr(0, text.find('\n')).contains(std::string{syntax.delimiter, ' '});
  return syntax;
}

CsvHeader CsvHeaderIn(std::string_view start, const CsvOptions& options) {
  CsvHeader header = CsvSyntaxOf(start, options);
  const std::vector<CsvRow> rows = FirstCsvRows(start, header);
  std::span<const CsvRow> values = rows;
  if (options.header == HeaderRow::kNo) {
    header.names = options.declared_names;
  } else {
    std::string_view text = FromFirstRow(start);
    header.text = TakeCsvRow(text, header);
    header.is_header_assumed = options.header == HeaderRow::kAuto;
    if (header.text.starts_with('{') || AsUtf8(header.text) != header.text) {
      throw Error("this is not a header row of CSV in UTF-8",
                  "Name the file's encoding, like --encoding windows-1252, or its format with --input-format.");
    }
    const CsvRow first = CellsOf(header.text, header);
    values = values.subspan(std::min(1UZ, values.size()));
    header.names = NamesOf(first, values);
    header.trailing_delimiters = first.size() - header.names.size();
  }
  if (header.trailing_delimiters == 0) header.trailing_delimiters = TrailingDelimitersOf(values, header.names.size());
  DetectValueStyle(values, header);
  return header;
}

bool HasEnoughRows(std::string_view start, const CsvHeader& header) {
  return FirstCsvRows(start, header).size() == kCheckedRows;
}

void RequireUnambiguous(std::string_view start, std::string_view earlier, const CsvOptions& options) {
  const CsvHeader syntax = CsvSyntaxOf(start, options);
  const std::vector<CsvRow> rows = FirstCsvRows(start, syntax);
  const std::vector<CsvRow> checked = FirstCsvRows(earlier, syntax);
  // Once a data row has matched a header of several columns, the header is accepted, and wider rows are bad records.
  if (rows.empty() || (checked.size() > 1 && checked[0].size() > 1 && checked[1].size() == checked[0].size())) return;
  const bool is_delimiter_stated = StatedDelimiter(start, options) != 0;
  if (!is_delimiter_stated) RequireSingleDelimiter(start, syntax.delimiter, rows[0].size());
  if (options.header != HeaderRow::kAuto) return;

  bool is_narrower = StartsNarrower(rows);
  // A title of one cell shows no delimiter.
  for (const char other : !is_delimiter_stated && rows[0].size() == 1 ? kCsvDelimiters : "")
    is_narrower = is_narrower || StartsNarrower(FirstCsvRows(start, {other}));
  const auto is_declared = [&](const CsvCell& cell) {
    return FindNamed(options.declared_names, cell.text) != options.declared_names.end();
  };
  const bool is_doubtful = checked.size() < 2 && std::ranges::none_of(rows[0], is_declared) &&
                           (options.declared_names.size() == rows[0].size() || StartsLikeData(rows) ||
                            LacksNames(rows) || HasSecondHeader(rows, start, syntax));
  if (!is_narrower && !is_doubtful) return;
  throw Error(
      fmt::format("the first row may be data or a title, and not the names of the columns: {}",
                  Excerpt(fmt::to_string(fmt::join(rows[0] | std::views::transform(&CsvCell::text), ", ")))),
      fmt::format("If it has the names, give --header yes{}. If it is data, give --header no and name all columns in "
                  "--schema. If it is like a title, remove the lines above the names.{}",
                  is_narrower ? " and check --delimiter, as the rows below have more values" : "",
                  checked.size() > 1
                      ? "\nThe first rows were read before this showed. If they were misread, use a new table."
                      : ""));
}

}  // namespace meltrun::ingest
