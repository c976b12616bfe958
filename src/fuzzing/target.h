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
} catch (const std::exception& error) {
  if (std::string_view(error.what()).contains("internal check failed")) throw;
  return false;
}

}  // namespace meltrun::fuzzing
