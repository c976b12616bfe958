#include "cli/terminal.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "base/text.h"

namespace meltrun::cli {
namespace {

using std::chrono::steady_clock;
using namespace std::chrono_literals;

std::atomic<bool> progress_is_shown;

void ClearProgress() {
  if (progress_is_shown.exchange(false)) std::fputs("\r\x1b[K", stderr);
}

// Control characters in data would break a table's lines, or be obeyed by the terminal.
std::string Printable(std::string_view text, bool keep_newlines) {
  std::string shown;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) >= ' ' || (keep_newlines && c == '\n')) {
      shown += c;
    } else {
      shown += c == '\n' ? "\\n" : c == '\t' ? "\\t" : fmt::format("\\x{:02x}", c);
    }
  }
  return shown;
}

}  // namespace

void Print(std::string_view text) {
  ClearProgress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error::System("write to", "standard output");
  }
}

void PrintJson(const Json& document) { Print(JsonText(document, 2) + "\n"); }

void PrintToStandardError(std::string_view text) {
  ClearProgress();
  fmt::print(stderr, "{}", Printable(text, true));
}

void PrintNotice(const std::string& message) { PrintToStandardError(fmt::format("notice: {}\n", message)); }

void PrintError(const Error& error, const std::string& prefix, Remedy::Style style) {
  std::string text = fmt::format("{}error: {}\n", prefix, error.what());
  for (const std::string_view line : absl::StrSplit(error.hint(style), '\n', absl::SkipEmpty()))
    text += fmt::format("  {}\n", line);
  PrintToStandardError(text);
}

ProgressLine::ProgressLine() : on_terminal_(isatty(STDERR_FILENO) == 1), due_(steady_clock::now() + 300ms) {}

ProgressLine::~ProgressLine() { ClearProgress(); }

void ProgressLine::Update(const std::function<std::string()>& describe) {
  const std::scoped_lock lock(mutex_);
  if (!on_terminal_ || steady_clock::now() < due_) return;
  due_ = steady_clock::now() + 100ms;
  fmt::print(stderr, "\r{}\x1b[K", FirstCodePoints(describe(), 79));
  progress_is_shown = true;
}

double Stopwatch::seconds() const { return std::chrono::duration<double>(steady_clock::now() - start_).count(); }

void TextTable::Add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = Printable(cell, false);
  rows_.push_back(std::move(cells));
}

void TextTable::Flush() {
  std::string out;
  if (widths_.empty()) {
    std::vector<std::string> names;
    std::vector<std::string> rules;
    for (size_t i = 0; i < columns_.size(); ++i) {
      names.push_back(Printable(columns_[i].name, false));
      widths_.push_back(CountCodePoints(names[i]));
      // One long value runs over rather than push every line apart.
      for (const auto& row : rows_) widths_[i] = std::max(widths_[i], std::min<size_t>(CountCodePoints(row[i]), 80));
      rules.emplace_back(widths_[i], '-');
    }
    AppendLine(out, names);
    AppendLine(out, rules);
  }
  for (const auto& row : std::exchange(rows_, {})) AppendLine(out, row);
  Print(out);
}

void TextTable::AppendLine(std::string& out, const std::vector<std::string>& cells) const {
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t padding = widths_[i] - std::min(widths_[i], CountCodePoints(cells[i]));
    if (columns_[i].is_number) out.append(padding, ' ');
    out += cells[i];
    if (i + 1 < cells.size()) out.append(columns_[i].is_number ? 2 : padding + 2, ' ');
  }
  out += '\n';
}

}  // namespace meltrun::cli
