#include "base/error.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

namespace meltrun {

Error Error::System(std::string_view action, std::string_view path) {
  const int code = errno;
  std::string hint;
  if (code == ENOSPC || code == EDQUOT) hint = "Free some disk space and run the command again.";
  if (code == EACCES || code == EROFS) hint = "Check the permissions of that path.";
  return Error(fmt::format("cannot {} {}: {}", action, path, std::generic_category().message(code)), hint,
               code == ENOENT ? ErrorKind::kNotFound : ErrorKind::kFailed);
}

Error Error::At(std::string_view place) const { return Error(fmt::format("{}: {}", place, what()), hint_, kind_); }

std::string Error::Explanation(std::string_view separator) const {
  return fmt::format("{}{}{}", what(), hint_.empty() ? std::string_view() : separator, hint_);
}

void FailInvariant(std::source_location where) {
  throw Error(fmt::format("internal check failed at {}:{}", where.file_name(), where.line()),
              "This is a bug in meltrun. Please report it with the command that you ran.");
}

void FailWith(const arrow::Status& status) { throw Error(status.message()); }

}  // namespace meltrun
