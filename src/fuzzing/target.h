#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"

namespace meltrun::fuzzing {

// A parser, with all that would look at what it has read.
struct Target {
  std::string name;
  std::vector<std::string> seeds;  // It takes each.
  std::function<void(std::string_view)> read;
};

// Whether `work` took its input. Refusing it is fine, unless that is for a broken invariant.
inline bool Takes(const std::function<void()>& work) try {
  work();
  return true;
} catch (const Error& error) {
  // By the hint: a message may quote the input, and a fuzzer learns the words that are looked for.
  if (error.hint().starts_with("This is a bug")) throw;
  return false;
} catch (const std::exception&) {
  return false;
}

}  // namespace meltrun::fuzzing
