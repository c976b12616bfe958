#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "table/table.h"

namespace meltrun::service {

// A table property that says which process optimizes the table, and until when. It only prevents wasted work:
// correctness never depends on it. Safe for concurrent use.
class Lease {
 public:
  // With a `length` of zero this process takes no lease, but RivalIn still reports those of others.
  Lease(const table::Environment& environment, catalog::TableName name, Millis length)
      : environment_(environment), name_(std::move(name)), length_(length) {}

  Millis length() const { return length_; }
  // Describes the other process that holds an unexpired lease on `table`, if there is one.
  std::optional<std::string> RivalIn(const iceberg::TableMetadata& table) const;
  // Takes the lease, or renews it once half of it has passed. Returns false if another process holds it. `known` is a
  // recent version of the table.
  bool Hold(const catalog::TableVersion& known);
  // Gives up the lease, so that the next process need not wait for it to expire. Never throws.
  void Release();

 private:
  const table::Environment& environment_;
  const catalog::TableName name_;
  const Millis length_;
  const std::string holder_ = NewHolder();

  // A unique description of this process.
  static std::string NewHolder();

  std::mutex mutex_;
  int64_t until_ms_ = 0;
};

}  // namespace meltrun::service
