#pragma once

#include <functional>
#include <string>

namespace meltrun::cli {

// The interactive SQL shell. It reads statements from the terminal, with line editing and a saved history, until the
// user leaves. Errors from `execute` are printed. Ctrl-C calls `interrupt` from a signal handler.
void RunShell(const std::function<void(const std::string&)>& execute, const std::function<void()>& interrupt);

}  // namespace meltrun::cli
