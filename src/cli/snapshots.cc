#include "cli/snapshots.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "base/datetime.h"
#include "base/error.h"
#include "base/units.h"

namespace meltrun::cli {

int64_t ParseInstantMs(const std::string& text) {
  if (const auto time = ParseTimestamp(text)) return static_cast<int64_t>(FloorDivide(time->nanos, kMillisecond));
  throw Error::Usage(fmt::format("\"{}\" is not a time", text),
                     "Write it like 2024-03-01T12:30:00Z. Without a zone it is UTC.");
}

// Some writers use all 64 bits of an id without a sign.
int64_t ParseSnapshotId(const std::string& text) {
  uint64_t id = 0;
  return absl::SimpleAtoi(text, &id) ? static_cast<int64_t>(id) : ParseInteger(text);
}

}  // namespace meltrun::cli
