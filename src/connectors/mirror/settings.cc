#include "connectors/mirror/settings.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "base/machine.h"

namespace meltrun::ingest::mirror {
namespace {

double ParseShare(const std::string& text) {
  if (text == "off") return 0;
  if (double share = 0; absl::SimpleAtod(text, &share) && (share == 0 || (share >= 1e-6 && share <= 1))) return share;
  throw Error::Usage(fmt::format("\"{}\" is not a share from 0 to 1", text), "Write it like 0.01, or off.");
}

}  // namespace

std::vector<Option> Settings::Options() {
  return {
      Option{"--copy-connections", "N", "How many ranges of a database are copied at a time (default: up to 4)"}
          .PipelineWide(),
      Option{"--audit", "SHARE", "The part of one connection's time for checking rows (default: 0.01), or off"}
          .PipelineWide(),
      Option{"--audit-interval", "TIME", "The least time between two audits of a table (default: 1d)"}.PipelineWide()};
}

Settings Settings::In(const Arguments& arguments, std::function<void(const std::string&)> notify) {
  constexpr int64_t kConnectionsMax = 64;
  const int64_t connections = arguments.Positive("--copy-connections", std::clamp(AvailableCores(), 2, 4));
  if (connections > kConnectionsMax)
    throw Error::Usage(fmt::format("{} takes at most {}", arguments.LabelOf("--copy-connections"), kConnectionsMax));
  return {.sizes = {.connections = static_cast<int>(connections)},
          .audit_share = arguments.Parsed("--audit", ParseShare).value_or(0.01),
          .audit_interval = arguments.Parsed("--audit-interval", ParseDuration).value_or(Settings().audit_interval),
          .notify = std::move(notify)};
}

}  // namespace meltrun::ingest::mirror
