#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

namespace meltrun::ingest {

// Maps a broker's id to its rack, which is taken for its availability zone. Brokers without a rack are absent.
using Racks = std::map<int, std::string>;

// Counts the bytes from brokers that have crossed availability zones. If the client's own zone is not known, it is
// taken to be the zone that has sent the most, so the count is then a lower bound. Thread-safe.
class CrossZoneCounter {
 public:
  // `own` is the client's zone, or empty if that is not known.
  explicit CrossZoneCounter(std::string own) : own_(std::move(own)) {}

  void Learn(const Racks& racks) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [broker, rack] : racks) racks_[broker] = rack;
  }

  // Records `bytes` from a broker, and returns by how much the cross-zone count grows.
  int64_t Receive(int broker, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto rack = racks_.find(broker);
    if (rack == racks_.end()) return 0;
    if (!own_.empty()) return rack->second == own_ ? 0 : bytes;
    const int64_t received = bytes_of_zone_[rack->second] += bytes;
    const int64_t lead = std::max<int64_t>(0, received - largest_zone_bytes_);
    largest_zone_bytes_ += lead;
    return bytes - lead;
  }

 private:
  const std::string own_;
  std::mutex mutex_;
  Racks racks_;
  std::map<std::string, int64_t> bytes_of_zone_;
  int64_t largest_zone_bytes_ = 0;
};

}  // namespace meltrun::ingest
