#pragma once

#include <functional>
#include <string>

namespace meltrun::cli {

// Reads statements from the terminal, with line editing and a history that lasts, until the user leaves.
// Errors from `execute` are shown. Ctrl-C calls `interrupt` from a signal handler.
void RunShell(const std::function<void(const std::string&)>& execute, const std::function<void()>& interrupt);

}  // namespace meltrun::cli
