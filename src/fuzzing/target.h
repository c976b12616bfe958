#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"

namespace meltrun::fuzzing {

// Something to fuzz: a parser, together with the code that uses what it has parsed.
struct Target {
  std::string name;
  std::vector<std::string> seeds;  // Valid inputs, which `read` must accept.
  std::function<void(std::string_view)> read;
};

// Runs `work`, and returns false if it refuses its input by throwing. An error that reports a bug is thrown on.
inline bool Accepts(const std::function<void()>& work) try {
  work();
  return true;
} catch (const Error& error) {
  // Checks the hint and not the message, which may quote the input: a fuzzer would learn to put these words there.
  if (error.hint().starts_with("This is a bug")) throw;
  return false;
} catch (const std::exception&) {
  return false;
}

}  // namespace meltrun::fuzzing
