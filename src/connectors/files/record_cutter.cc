#include "connectors/files/record_cutter.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "base/text.h"
#include "decode/csv.h"

namespace meltrun::ingest {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kJsonSpace = " \t\r\n";

// Joining files leaves byte-order marks at the start of any line.
std::string_view TrimmedLine(std::string_view line) {
  return absl::StripAsciiWhitespace(absl::StripPrefix(line, kByteOrderMark));
}

// Adds `value` as a record unless it is empty, and consumes `length` bytes that contain `newlines` line ends.
void Consume(CutText& cut, std::string_view value, size_t length, int64_t newlines) {
  if (!value.empty()) cut.records.push_back({value, static_cast<int64_t>(cut.size)});
  cut.size += length;
  cut.newlines += newlines;
}

void ConsumeLine(CutText& cut, std::string_view value, std::string_view rest, size_t newline) {
  const bool has_newline = newline != kNowhere;
  Consume(cut, value, has_newline ? newline + 1 : rest.size(), has_newline ? 1 : 0);
}

struct JsonExtent {
  enum class State { kClosed, kUnfinished, kBroken };
  State state;
  size_t size = 0;
};

// `text` starts with the opening quote. Returns where the closing one is, or a newline that comes before it.
size_t EndOfJsonString(std::string_view text) {
  for (size_t i = 1; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (text[i] == '"' || text[i] == '\n') return i;
  }
  return kNowhere;
}

// Finds the end of the object or array that `text` starts with. It counts as broken once a bracket or a string is where
// JSON allows none, so that a truncated line does not swallow the objects on the lines below.
JsonExtent ExtentOfJson(std::string_view text) {
  using State = JsonExtent::State;
  constexpr size_t kDepthMax = 256;
  std::string open;
  char previous = ':';
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      const size_t length = EndOfJsonString(text.substr(i));
      if (length == kNowhere) break;
      i += length;
      if (text[i] == '\n') return {State::kBroken};
    } else if (c == '{' || c == '[') {
      const bool is_allowed = previous == ':' || (open.back() == '[' && (previous == '[' || previous == ','));
      if (!is_allowed || open.size() == kDepthMax) return {State::kBroken};
      open += c;
    } else if (c == '}' || c == ']') {
      if (open.back() != (c == '}' ? '{' : '[')) return {State::kBroken};
      open.pop_back();
      if (open.empty()) return {State::kClosed, i + 1};
    }
    if (!absl::ascii_isspace(c)) previous = c;
  }
  return {State::kUnfinished};
}

// An array item that is not an object is cut out too, so that it makes one bad record.
JsonExtent ExtentOfItem(std::string_view text) {
  if (text.starts_with('{') || text.starts_with('[')) return ExtentOfJson(text);
  const size_t end = text.find_first_of(",]\n", text.starts_with('"') ? EndOfJsonString(text) : 0);
  return {end == kNowhere ? JsonExtent::State::kUnfinished : JsonExtent::State::kClosed, end};
}

// Consumes the items of arrays, but nothing after the last item, since a writer that adds an item changes what follows.
// Returns where the lines after the arrays start, or kNowhere if there are none yet.
size_t CutJsonArrays(std::string_view text, TextEnd end, bool is_open, CutText& cut) {
  size_t at = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  while ((at = text.find_first_not_of(is_open ? " \t\r\n," : kJsonSpace, at)) != kNowhere) {
    if (!is_open) {
      if (text[at] != '[') return at;
      const size_t first = text.find_first_not_of(kJsonSpace, at + 1);
      if (first == kNowhere && end != TextEnd::kFinal) return kNowhere;
      if (first == kNowhere || (text[first] != '{' && text[first] != ']')) return at;
    }
    if (!is_open || text[at] == ']') {
      is_open = !is_open;
      ++at;
      continue;
    }
    const JsonExtent item = ExtentOfItem(text.substr(at));
    if (item.state == JsonExtent::State::kUnfinished) break;
    if (item.state == JsonExtent::State::kBroken) {
      cut.failure = Error("the next item of the JSON array has a bracket or a quote that is not matched",
                          "Fix the item, and run the command again.", ErrorKind::kUnsafe);
      return kNowhere;
    }
    const std::string_view taken = text.substr(cut.size, at + item.size - cut.size);
    Consume(cut, text.substr(at, item.size), taken.size(), std::ranges::count(taken, '\n'));
    ++cut.array_items;
    at += item.size;
  }
  if (is_open && end == TextEnd::kFinal)
    cut.failure =
        Error("the JSON array is cut off", "If the file is still being written, run the command again later.");
  return kNowhere;
}

// Returns the size of a broken, pretty-printed object, whose inner objects must not be taken for records.
size_t SizeOfIndented(std::string_view text, TextEnd end) {
  for (size_t newline = text.find('\n'); newline != kNowhere; newline = text.find('\n', newline + 1)) {
    if (newline + 1 < text.size() && !std::string_view(" \t}]").contains(text[newline + 1])) return newline;
  }
  return end == TextEnd::kFinal ? text.size() : kNowhere;
}

// `line` opens an object that seems to continue on the next line. Returns the size of the record that starts with it in
// `rest`, or kNowhere if that is not known yet.
size_t SizeOfSpanning(std::string_view line, std::string_view rest, TextEnd end) {
  const JsonExtent object = ExtentOfJson(rest);
  if (object.state == JsonExtent::State::kClosed) return std::max(object.size, line.size());
  if (object.state == JsonExtent::State::kUnfinished && end != TextEnd::kFinal) return kNowhere;
  return line == "{" ? SizeOfIndented(rest, end) : line.size();
}

}  // namespace

CutText CutRawLines(std::string_view text, TextEnd end) {
  CutText cut;
  while (cut.size < text.size()) {
    const std::string_view rest = text.substr(cut.size);
    const size_t newline = rest.find('\n');
    if (newline == kNowhere && end != TextEnd::kFinal) break;
    ConsumeLine(cut, TrimmedLine(rest.substr(0, newline)), rest, newline);
  }
  return cut;
}

CutText CutCsvRows(std::string_view text, TextEnd end, const CsvHeader& header, size_t skipped) {
  CutText cut{.size = skipped, .newlines = std::ranges::count(text.substr(0, skipped), '\n')};
  while (cut.size < text.size()) {
    const std::string_view rest = text.substr(cut.size);
    const size_t newline = EndOfCsvRow(rest, header);
    if (newline == kNowhere && end != TextEnd::kFinal) break;
    const std::string_view row = WithoutCarriageReturns(absl::StripPrefix(rest.substr(0, newline), kByteOrderMark));
    // A spreadsheet saves an empty row as its delimiters, and joining files repeats the header row.
    const auto is_filler = [&](char c) { return c == ' ' || c == header.delimiter; };
    const bool is_skipped = header.names.size() > 1 && (std::ranges::all_of(row, is_filler) || row == header.text);
    cut.newlines += std::ranges::count(row, '\n');
    ConsumeLine(cut, is_skipped ? "" : row, rest, newline);
  }
  return cut;
}

CutText CutJsonRecords(std::string_view text, TextEnd end, JsonPlace place) {
  CutText cut;
  size_t start = 0;
  if (place != JsonPlace::kBetweenLines) {
    start = CutJsonArrays(text, end, place == JsonPlace::kInArray, cut);
    if (start == kNowhere) return cut;
  }
  // The end of an array is consumed only together with a record after it, so that the caller can tell whether it has
  // stopped inside the array.
  const size_t arrays_size = cut.size;
  const int64_t arrays_newlines = cut.newlines;
  Consume(cut, "", start - cut.size, std::ranges::count(text.substr(cut.size, start - cut.size), '\n'));

  while (cut.size < text.size()) {
    const std::string_view rest = text.substr(cut.size);
    const size_t newline = rest.find('\n');
    const std::string_view line = TrimmedLine(rest.substr(0, newline));
    if (!line.ends_with('}') && line.starts_with('{') && std::string_view("{[,").contains(line.back())) [[unlikely]] {
      const std::string_view from_brace(line.begin(), rest.end());
      const size_t size = SizeOfSpanning(line, from_brace, end);
      if (size == kNowhere) break;
      if (size > line.size()) {
        const std::string_view object = from_brace.substr(0, size);
        Consume(cut, object, object.end() - rest.begin(), std::ranges::count(object, '\n'));
        continue;
      }
    }
    // Nothing can be added to an object that is closed.
    if (newline == kNowhere && end != TextEnd::kFinal &&
        (end == TextEnd::kMore || !line.ends_with('}') || !Json::accept(line)))
      break;
    ConsumeLine(cut, line, rest, newline);
  }
  if (place != JsonPlace::kBetweenLines && cut.records.size() == cut.array_items) {
    cut.size = arrays_size;
    cut.newlines = arrays_newlines;
  }
  return cut;
}

}  // namespace meltrun::ingest
