#include "ingest/source/csv_header.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "base/text.h"
#include "ingest/source/csv.h"

namespace meltrun::ingest {
namespace {

using CsvRow = std::vector<std::string>;

constexpr size_t kCheckedRows = 20;

// The cells of a few rows, up to one that is malformed.
std::vector<CsvRow> FirstCsvRows(std::string_view text, char delimiter) {
  std::vector<CsvRow> rows;
  try {
    while (!text.empty() && rows.size() < kCheckedRows) {
      const std::string_view line = text.substr(0, EndOfCsvRow(text, delimiter));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      CsvRow row;
      for (CsvCells cells(absl::StripSuffix(line, "\r"), delimiter); cells.Next();) row.emplace_back(cells.text());
      if (!std::ranges::all_of(row, &std::string::empty)) rows.push_back(std::move(row));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): decoding will name its line.
  }
  return rows;
}

// The number of rows above the first that is as wide as the last two, if those are wider than the first.
size_t TitleRowsAmong(const std::vector<CsvRow>& rows) {
  if (rows.size() < 3 || rows.back().size() != rows[rows.size() - 2].size()) return 0;
  if (rows[0].size() >= rows.back().size()) return 0;
  return std::ranges::find(rows, rows.back().size(), &CsvRow::size) - rows.begin();
}

constexpr std::string_view kCsvDelimiters = ",\t;|";
constexpr const char* kTitleRemedy =
    "To start at line 3, say: tail -n +3 FILE | meltrun ingest - --input-format csv ...";

bool IsCsvNumber(std::string_view cell) {
  static const RE2 kNumber(R"(-?\d+([.,]\d+)*)");
  return RE2::FullMatch(cell, kNumber);
}

// Whether an empty line follows the first row, and none the second.
bool IsSetApart(std::string_view text, char delimiter) {
  const auto pass_row = [&] {
    const size_t end = EndOfCsvRow(text, delimiter);
    const std::string_view rest = end == std::string_view::npos ? "" : text.substr(end + 1);
    text = FromHeaderRow(rest);
    return text.size() < rest.size();
  };
  return pass_row() && !pass_row() && !text.empty();
}

// Whether the second row is all words, though below one of them come only numbers.
bool HasSecondHeader(const std::vector<CsvRow>& rows) {
  const auto is_word = [](const std::string& cell) { return !cell.empty() && !IsCsvNumber(cell); };
  if (rows.size() < 4 || !std::ranges::all_of(rows[1], is_word)) return false;
  return std::ranges::any_of(std::views::iota(0UZ, rows[1].size()), [&](size_t column) {
    return std::ranges::all_of(rows | std::views::drop(2),
                               [&](const CsvRow& row) { return column < row.size() && IsCsvNumber(row[column]); });
  });
}

std::optional<std::string> ColumnWith(bool (*holds)(std::string_view), const std::vector<CsvRow>& rows,
                                      const CsvHeader& header) {
  for (const CsvRow& row : rows | std::views::drop(1)) {
    for (const auto& [name, cell] : std::views::zip(header.names, row)) {
      if (holds(cell)) return name;
    }
  }
  return std::nullopt;
}

// Names and values often hold a comma, and seldom one of the others in every row.
void RefuseRivalDelimiter(std::string_view text, const CsvHeader& header) {
  for (const char other : kCsvDelimiters.substr(1)) {
    const std::vector<CsvRow> rows = FirstCsvRows(text, other);
    if (other == header.delimiter || rows.size() < 2 ||
        rows[0].size() < (header.delimiter == ',' ? 2 : std::max(2UZ, header.names.size())))
      continue;
    if (!std::ranges::all_of(rows, [&](const CsvRow& row) { return row.size() == rows[0].size(); })) continue;
    const auto shown = [](char delimiter) { return delimiter == '\t' ? "tab" : fmt::format("'{}'", delimiter); };
    throw Error(fmt::format("the values may be parted by {} or by {}", shown(header.delimiter), shown(other)),
                fmt::format("Say which, like --delimiter {}.", shown(other)));
  }
}

}  // namespace

std::string_view FromHeaderRow(std::string_view start) {
  static const RE2 kPreamble(R"re((?:\xef\xbb\xbf)?(?:(?:"?sep=.|[ \t,;|]*)"?\r?\n)*)re", RE2::Latin1);
  RE2::Consume(&start, kPreamble);
  return start;
}

char CsvDelimiterOf(std::string_view start, char delimiter) {
  if (delimiter != 0) return delimiter;
  const std::string_view text = FromHeaderRow(start);
  const std::string_view preamble = start.substr(0, start.size() - text.size());
  if (const size_t told = preamble.find("sep="); told != std::string_view::npos) return preamble[told + 4];
  std::array<int, 256> counts{};
  bool is_quoted = false;
  for (const char c : text.substr(0, text.find('\n'))) {
    is_quoted ^= c == '"';
    counts[static_cast<uint8_t>(c)] += is_quoted ? 0 : 1;
  }
  return *std::ranges::max_element(kCsvDelimiters, {}, [&](char c) { return counts[c]; });
}

std::vector<std::string> CsvNamesIn(std::string_view row, char delimiter) {
  row = absl::StripSuffix(row, "\r");
  if (row.starts_with('{') || AsUtf8(row) != row)
    throw Error("this is not a header row of CSV in UTF-8", "Convert the file, or say what it is with --input-format.");
  if (row.contains('\r')) {
    throw Error("the lines end in a carriage return alone",
                "Convert them on the way in: tr '\\r' '\\n' < FILE | meltrun ingest - --input-format csv ...");
  }
  std::vector<std::string> names;
  std::set<std::string> known;
  for (CsvCells cells(row, delimiter); cells.Next();) {
    const std::string& name = names.emplace_back(absl::StripAsciiWhitespace(cells.text()));
    if (!name.empty() && known.insert(absl::AsciiStrToLower(name)).second) continue;
    throw Error(name.empty() ? fmt::format("column {} of the header row has no name", names.size())
                             : fmt::format("the header row has {} twice", name),
                fmt::format("The first row of a CSV file must give each column a name of its own. Is it a title? {}",
                            kTitleRemedy));
  }
  return names;
}

bool HasRowsEnough(std::string_view text, const CsvHeader& header) {
  return FirstCsvRows(text, header.delimiter).size() == kCheckedRows;
}

void RefuseMisreading(std::string_view text, std::string_view earlier, const CsvHeader& header,
                      bool is_delimiter_given) try {
  const std::vector<CsvRow> rows = FirstCsvRows(text, header.delimiter);
  // Once a row has filled several columns, wider ones are bad rows, for decoding to name or reject.
  const std::vector<CsvRow> passed = FirstCsvRows(earlier, header.delimiter);
  const bool has_fitted = passed.size() > 1 && header.names.size() > 1 && passed[1].size() == header.names.size();
  size_t count = has_fitted ? 0 : TitleRowsAmong(rows);
  // A title of one cell shows no delimiter.
  const bool may_have_another = !is_delimiter_given && !rows.empty() && rows[0].size() == 1;
  for (const char other : may_have_another ? kCsvDelimiters : "") {
    if (count == 0) count = TitleRowsAmong(FirstCsvRows(text, other));
  }
  if (!is_delimiter_given) RefuseRivalDelimiter(text, header);
  if (count > 0) {
    const bool may_be_numbers = header.delimiter == ',' && header.names.size() == 1;
    throw Error(fmt::format("the file starts with {} of fewer values than those below, like a title",
                            Counted(static_cast<int64_t>(count), "row")),
                fmt::format("{} If it is the header row, add the missing names or give --delimiter{}.", kTitleRemedy,
                            may_be_numbers ? ", like ';' for one column with commas" : ""));
  }
  if (IsSetApart(text, header.delimiter) && HasSecondHeader(rows))
    throw Error("the first row stands apart from a row of names, like a title", kTitleRemedy);
} catch (const Error& error) {
  if (FirstCsvRows(earlier, header.delimiter).size() < 2) throw;
  throw Error(error.what(), error.hint() +
                                "\nThe first rows were read before this showed. If they were misread, "
                                "use a new table.");
}

std::vector<std::string> DoubtsAbout(std::string_view text, const CsvHeader& header) {
  std::vector<std::string> doubts;
  const std::vector<CsvRow> rows = FirstCsvRows(text, header.delimiter);
  if (IsCsvNumber(header.names.at(0)) || IsSetApart(text, header.delimiter) || HasSecondHeader(rows)) {
    doubts.push_back(fmt::format("its first row is taken for the names of the columns, but may be data or a title: {}",
                                 Excerpt(fmt::to_string(fmt::join(header.names, ", ")))));
  }
  if (const auto column = ColumnWithDecimalComma(text, header)) {
    doubts.push_back(fmt::format(
        "values like 1,5 in column {} count as text; for numbers, give --decimal-comma and a new table", *column));
  } else if (const auto pointed = ColumnWith(HasAmbiguousPoint, rows, header);
             pointed && (header.delimiter == ';' || header.shows_decimal_commas) && !header.has_decimal_commas) {
    doubts.push_back(
        fmt::format("the point of values like 1.234 in column {} counts as decimal; if it parts thousands, give "
                    "--decimal-comma and a new table",
                    *pointed));
  }
  return doubts;
}

std::optional<std::string> ColumnWithDecimalComma(std::string_view text, const CsvHeader& header) {
  if (header.has_decimal_commas || header.delimiter == ',') return std::nullopt;
  const auto has_comma = [](std::string_view cell) { return cell.contains(',') && WithDecimalPoint(cell); };
  return ColumnWith(has_comma, FirstCsvRows(text, header.delimiter), header);
}

}  // namespace meltrun::ingest
