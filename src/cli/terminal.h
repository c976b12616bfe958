#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

// Results go to standard output; notices, errors and progress to standard error.
namespace meltrun::cli {

// Throws if the output cannot take it, as on a full disk.
void Print(std::string_view text);
void PrintJson(const Json& document);
void PrintToStandardError(std::string_view text);
void PrintNotice(const std::string& message);
void PrintError(const Error& error, const std::string& prefix = "");

// One line that is rewritten in place. It shows only on a terminal, and only once the work has taken a while.
class Progress {
 public:
  Progress();
  ~Progress();

  bool is_visible() const { return on_terminal_; }
  // `describe` is called only when the line is due. Any thread may call this.
  void Update(const std::function<std::string()>& describe);

 private:
  bool on_terminal_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point due_;
};

// The time that passes from now on.
class Stopwatch {
 public:
  double seconds() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Aligned columns under a heading. Their widths follow the rows added before the first Flush.
class TextTable {
 public:
  struct Column {
    std::string name;
    bool is_number = false;
  };

  explicit TextTable(std::vector<Column> columns) : columns_(std::move(columns)) {}
  void Add(std::vector<std::string> cells);
  void Flush();

 private:
  void AppendLine(std::string& out, const std::vector<std::string>& cells) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
  std::vector<size_t> widths_;
};

}  // namespace meltrun::cli
