#pragma once

#include <filesystem>
#include <thread>

namespace meltrun::cli {

// The live data of `meltrun demo`. A thread appends made-up orders and clicks to files in a temporary folder, which
// also has a meltrun.toml that ingests them. The destructor deletes the folder.
class LiveShop {
 public:
  static constexpr const char* kClicksTable = "demo.clicks";

  // Makes the folder in `parent`. The orders start with `events` changes at once. `mark` is a property for the tables.
  LiveShop(const std::filesystem::path& parent, int64_t events, const std::string& mark);
  ~LiveShop();

  std::filesystem::path config_path() const { return folder_ / "meltrun.toml"; }

 private:
  const std::filesystem::path folder_;
  std::jthread thread_;
};

}  // namespace meltrun::cli
