#include "ingest/source/csv_header.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "ingest/source/csv.h"

namespace meltrun::ingest {
namespace {

using CsvRow = std::vector<std::string>;

// The cells of a few rows, up to one that is malformed.
std::vector<CsvRow> FirstCsvRows(std::string_view text, char delimiter) {
  constexpr size_t kRowsMax = 20;
  std::vector<CsvRow> rows;
  try {
    while (!text.empty() && rows.size() < kRowsMax) {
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
    "Start at the header row, here line N: tail -n +N FILE | meltrun ingest - --input-format csv ...";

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

void RefuseTitleRows(std::string_view text, char delimiter, bool is_delimiter_given) {
  const std::vector<CsvRow> rows = FirstCsvRows(text, delimiter);
  size_t count = TitleRowsAmong(rows);
  // A title of one cell shows no delimiter.
  const bool may_have_another = !is_delimiter_given && !rows.empty() && rows[0].size() == 1;
  for (const char other : may_have_another ? kCsvDelimiters : "") {
    const std::vector<CsvRow> cut = FirstCsvRows(text, other);
    if (count == 0 && TitleRowsAmong(cut) > 0) count = TitleRowsAmong(cut);
  }
  if (count == 0) return;
  throw Error(fmt::format("the file starts with {} of fewer values than those below, like a title",
                          Counted(static_cast<int64_t>(count), "row")),
              fmt::format("{} If it is the header row, add the missing names or give --delimiter.", kTitleRemedy));
}

std::optional<std::string> ColumnWithDecimalComma(std::string_view text, const CsvHeader& header) {
  for (const CsvRow& row : FirstCsvRows(text, header.delimiter)) {
    for (const auto& [name, cell] : std::views::zip(header.names, row)) {
      if (cell.contains(',') && WithDecimalPoint(cell)) return name;
    }
  }
  return std::nullopt;
}

}  // namespace meltrun::ingest
