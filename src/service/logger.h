#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/error.h"

namespace meltrun::service {

// Where background work sends its messages. Any thread may call these functions.
struct Logger {
  std::function<void(const std::string&)> info;
  std::function<void(const Error&)> error;
  // Takes a pipeline's errors, whose remedies are worded for the place where the user has defined the pipeline.
  std::function<void(const Error&)> pipeline_error;
};

// Runs `work`. If that throws, passes the error to `log` with `subject` as its place, and returns its message.
inline std::optional<std::string> RunAndLogError(std::string_view subject, const std::function<void(const Error&)>& log,
                                                 const std::function<void()>& work) try {
  At(subject, work);
  return std::nullopt;
} catch (const Error& error) {
  log(error);
  return error.what();
}

}  // namespace meltrun::service
