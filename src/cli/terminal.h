#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

// Printing for the user. Results go to standard output; notices, errors and progress go to standard error.
namespace meltrun::cli {

// Writes to standard output. Throws if that fails, as on a full disk.
void Print(std::string_view text);
void PrintJson(const Json& document);
// Control characters other than newlines are escaped.
void PrintToStandardError(std::string_view text);
void PrintNotice(const std::string& message);
// Prints `prefix` and the error's message, and below them its remedies, worded in `style`.
void PrintError(const Error& error, const std::string& prefix = "", Remedy::Style style = Remedy::Style::kFlags);

// A line on standard error that is rewritten in place. It shows only on a terminal, and only once the work has taken a
// while.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine();

  bool is_visible() const { return on_terminal_; }
  // Shows the text from `describe`, which is called only when the line is due for a refresh. Any thread may call this.
  void Update(const std::function<std::string()>& describe);

 private:
  bool on_terminal_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point due_;
};

// Measures the time since its construction.
class Stopwatch {
 public:
  double seconds() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Prints rows in aligned columns under a heading. The rows added before the first Flush set the columns' widths.
class TextTable {
 public:
  struct Column {
    std::string name;
    bool is_number = false;  // Numbers are aligned to the right.
  };

  explicit TextTable(std::vector<Column> columns) : columns_(std::move(columns)) {}
  void Add(std::vector<std::string> cells);
  // Prints the rows that were added since the last call.
  void Flush();

 private:
  void AppendLine(std::string& out, const std::vector<std::string>& cells) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
  std::vector<size_t> widths_;
};

}  // namespace meltrun::cli
