#pragma once

#include <arrow/result.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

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

// One way for the user to get past an error.
struct Remedy {
  enum class Kind {
    kAdvice,
    kEditInput,  // The user changes the input itself, which is possible for a file but not for a message in a log.
    kSetOption,
  };
  // Where the user gives options: on the command line, or in meltrun.toml.
  enum class Style { kFlags, kToml };

  static Remedy Advice(std::string sentences) { return {Kind::kAdvice, std::move(sentences)}; }
  static Remedy EditInput(std::string sentences = "Fix or remove the line.") {
    return {Kind::kEditInput, std::move(sentences)};
  }
  // `purpose` completes "To ...", like "keep every value as text". An option that is a flag has no `value`.
  static Remedy SetOption(std::string purpose, std::string option, std::string value = "") {
    return {Kind::kSetOption, std::move(purpose), std::move(option), std::move(value)};
  }

  std::string ToString(Style style) const;

  Kind kind;
  std::string text;
  std::string option;
  std::string value;
};

// The one exception type. `what()` says where something went wrong and what; the remedies say what to do.
class Error : public std::runtime_error {
 public:
  Error(const std::string& reason, std::vector<Remedy> remedies, ErrorKind kind = ErrorKind::kFailed)
      : std::runtime_error(reason), remedies_(std::move(remedies)), kind_(kind) {}
  explicit Error(const std::string& reason, std::string advice = {}, ErrorKind kind = ErrorKind::kFailed);

  static Error Usage(const std::string& reason, std::string advice = {}) {
    return Error(reason, std::move(advice), ErrorKind::kUsage);
  }
  // Any exception as an Error. A failed allocation or a misuse of the standard library is ErrorKind::kInternal.
  static Error From(const std::exception& exception);
  // Describes `errno` after a failed system call.
  static Error System(std::string_view action, std::string_view path);

  // Copies of this error: within an outer place such as "orders.csv line 3", of another kind, with one more remedy,
  // and without the remedies of one kind.
  Error At(std::string_view place) const;
  Error As(ErrorKind kind) const;
  Error With(Remedy remedy) const;
  Error Without(Remedy::Kind kind) const;

  // A copy with another reason, at the same place.
  Error WithReason(std::string_view reason) const;

  // The message without the outermost place that At has added.
  std::string_view reason() const { return std::string_view(what()).substr(place_length_); }
  ErrorKind kind() const { return kind_; }
  // The remedies in words, one to a line.
  std::string hint(Remedy::Style style = Remedy::Style::kFlags) const;
  // The message and any hint, for where only one text can go.
  std::string Explanation(std::string_view separator = "\n") const;

 private:
  size_t place_length_ = 0;
  std::vector<Remedy> remedies_;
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
