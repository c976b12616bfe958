#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "optimize/clean/policy.h"
#include "table/table.h"

// Decides which data files are too old to keep. Manifests only select candidates, since their bounds can be wrong; a
// file expires only after its rows have been checked.
namespace meltrun::optimize {

// The data files to remove.
struct ExpiredData {
  std::vector<iceberg::FilePtr> files;
  std::optional<std::string> notice;  // Why some other files seem too old but are kept.
};

// The time before which rows expire.
struct Cutoff {
  iceberg::Field column;
  iceberg::Literal value;  // In the representation that `column` uses.
  DataExpiry policy;
};

// kUnknownFormat means that a value is below the cutoff, but does not look like a time in the configured format.
enum class Age { kExpired, kNotExpired, kUnknownFormat };

// Reads the file's time column, and returns kExpired only if every row is before the cutoff.
Age AgeOfRows(const table::Table& table, const iceberg::FilePtr& file, const Cutoff& cutoff);

// Returns those of `files` that have expired. It does no I/O itself, but calls `age_of` for each file whose partition
// or statistics say that it is too old. Throws if the policy's column is absent or does not hold times.
ExpiredData PlanDataExpiry(const iceberg::TableMetadata& table, const std::vector<iceberg::FilePtr>& files,
                           const DataExpiry& expiry, int64_t now_ms,
                           const std::function<Age(const iceberg::FilePtr&, const Cutoff&)>& age_of = nullptr);

// Call before committing an expiry. If `next` no longer has a snapshot that shows when the rows last changed, stores
// that time in a property of `next`.
void KeepLastWriteTime(const iceberg::TableMetadata& table, iceberg::TableMetadata& next);

}  // namespace meltrun::optimize
