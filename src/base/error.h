#pragma once

#include <arrow/result.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace meltrun {

enum class ErrorKind {
  kFailed,
  kUsage,      // The command line is wrong.
  kNotFound,   // A file or a table is absent.
  kDenied,     // A server does not let this identity do it.
  kUncertain,  // A commit may have landed, or may yet.
  kOutage,     // A server is down or busy, and may come back.
  kOvertaken,  // Another process has changed what this one built on.
  kUnsafe,     // Passing over the record that caused it would leave wrong rows.
  kInternal,   // A failure of meltrun or its machine, like a broken invariant or no memory. No record is to blame.
};

// The one exception type. The message says what went wrong and where; the hint says what to do.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string hint = {}, ErrorKind kind = ErrorKind::kFailed)
      : std::runtime_error(message), hint_(std::move(hint)), kind_(kind) {}

  static Error Usage(const std::string& message, std::string hint = {}) {
    return Error(message, std::move(hint), ErrorKind::kUsage);
  }
  // Any exception as an Error. A failed allocation or a misuse of the standard library is ErrorKind::kInternal.
  static Error From(const std::exception& exception);
  // Describes `errno` after a failed system call.
  static Error System(std::string_view action, std::string_view path);

  Error At(std::string_view place) const;
  Error As(ErrorKind kind) const { return Error(what(), hint_, kind); }
  const std::string& hint() const { return hint_; }
  ErrorKind kind() const { return kind_; }
  // The message and any hint, for where only one text can go.
  std::string Explanation(std::string_view separator = "\n") const;

 private:
  std::string hint_;
  ErrorKind kind_;
};

// Runs `work`. Whatever it throws, a library's exception too, comes out as an Error that names `place`.
template <class Work>
auto At(std::string_view place, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const std::exception& exception) {
    throw Error::From(exception).At(place);
  }
}

[[noreturn]] void FailInvariant(std::source_location where);
[[noreturn]] void FailWith(const arrow::Status& status);

// For meltrun's own bugs, never for bad input. It stays on in release builds.
inline void Invariant(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]]
    FailInvariant(where);
}

inline void Check(const arrow::Status& status) {
  if (!status.ok()) [[unlikely]]
    FailWith(status);
}

template <class T>
T Unwrap(arrow::Result<T> result) {
  Check(result.status());
  return result.MoveValueUnsafe();
}

}  // namespace meltrun
