#include "cli/live_options.h"

namespace meltrun::cli {

std::vector<Option> WithReadModeOptions(std::vector<Option> others) {
  others.push_back({"--committed", "", "Read only what has been committed, as other engines do"});
  others.push_back({"--sync", "", "First wait until the pipelines have all that their sources have now"});
  return others;
}

table::ReadMode ReadModeIn(const Arguments& arguments) {
  return {.is_live = !arguments.Flag("--committed"), .syncs = arguments.Flag("--sync")};
}

std::vector<Option> ReaderTokenOptions() {
  return {{"--read-token", "TEXT", "For a pipeline's server on another machine; prefer MELTRUN_READ_TOKEN"},
          {"--token", "TEXT", "That server's other token, if there is no read-only one; prefer MELTRUN_TOKEN"}};
}

std::string ReaderTokenIn(const Arguments& settings) { return settings.Text("--read-token", settings.Text("--token")); }

}  // namespace meltrun::cli
