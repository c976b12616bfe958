#include "base/error.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <cerrno>
#include <optional>
#include <system_error>
#include <typeinfo>
#include <variant>

namespace meltrun {
namespace {

Error OutOfMemory() {
  return Error("out of memory", "Give the process more memory, or lower --memory or --threads.", ErrorKind::kInternal);
}

Error Bug(const std::string& message) {
  return Error(message, "This is a bug in meltrun. Please report it with the command that you ran.",
               ErrorKind::kInternal);
}

template <class... Types>
bool IsOneOf(const std::exception& exception) {
  return ((dynamic_cast<const Types*>(&exception) != nullptr) || ...);
}

}  // namespace

std::string Remedy::ToString(Style style) const {
  if (kind != Kind::kSetOption) return text;
  if (style == Style::kToml) {
    const std::string key = absl::StrReplaceAll(option.substr(2), {{"-", "_"}});
    return fmt::format("To {}, set {} = {}.", text, key, value.empty() ? "true" : fmt::format("{:?}", value));
  }
  const std::string argument = value.contains(' ') ? fmt::format("{:?}", value) : value;
  return fmt::format("To {}, use {}{}{}.", text, option, value.empty() ? "" : " ", argument);
}

Error::Error(const std::string& reason, std::string advice, ErrorKind kind) : std::runtime_error(reason), kind_(kind) {
  if (!advice.empty()) remedies_.push_back(Remedy::Advice(std::move(advice)));
}

Error Error::From(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  const auto* json = dynamic_cast<const simdjson::simdjson_error*>(&exception);
  if (IsOneOf<std::bad_alloc>(exception) || (json != nullptr && json->error() == simdjson::MEMALLOC))
    return OutOfMemory();
  if (IsOneOf<std::logic_error, std::bad_optional_access, std::bad_variant_access, std::bad_cast>(exception))
    return Bug(exception.what());
  return Error(exception.what(), "", IsOneOf<std::system_error>(exception) ? ErrorKind::kInternal : ErrorKind::kFailed);
}

Error Error::System(std::string_view action, std::string_view path) {
  const int code = errno;
  std::string hint;
  if (code == ENOSPC || code == EDQUOT) hint = "Free some disk space and run the command again.";
  if (code == EACCES || code == EROFS) hint = "Check the permissions of that path.";
  return Error(fmt::format("cannot {} {}: {}", action, path, std::generic_category().message(code)), hint,
               code == ENOENT ? ErrorKind::kNotFound : ErrorKind::kInternal);
}

Error Error::At(std::string_view place) const {
  Error placed(fmt::format("{}: {}", place, what()), remedies_, kind_);
  placed.place_length_ = place.size() + 2;
  return placed;
}

Error Error::WithReason(std::string_view reason) const {
  Error copy(std::string(what(), place_length_).append(reason), remedies_, kind_);
  copy.place_length_ = place_length_;
  return copy;
}

Error Error::As(ErrorKind kind) const {
  Error copy = *this;
  copy.kind_ = kind;
  return copy;
}

Error Error::With(Remedy remedy) const {
  Error copy = *this;
  copy.remedies_.push_back(std::move(remedy));
  return copy;
}

Error Error::Without(Remedy::Kind kind) const {
  Error copy = *this;
  std::erase_if(copy.remedies_, [&](const Remedy& remedy) { return remedy.kind == kind; });
  return copy;
}

std::string Error::hint(Remedy::Style style) const {
  std::string lines;
  for (const Remedy& remedy : remedies_) lines += (lines.empty() ? "" : "\n") + remedy.ToString(style);
  return lines;
}

std::string Error::Explanation(std::string_view separator) const {
  return fmt::format("{}{}{}", what(), remedies_.empty() ? std::string_view() : separator, hint());
}

void FailInvariant(std::source_location where) {
  throw Bug(fmt::format("internal check failed at {}:{}", where.file_name(), where.line()));
}

void FailWith(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw OutOfMemory();
  // A builder runs out of capacity over a whole batch, and not over the value that it was given last.
  throw Error(status.message(), "", status.IsCapacityError() ? ErrorKind::kInternal : ErrorKind::kFailed);
}

}  // namespace meltrun
