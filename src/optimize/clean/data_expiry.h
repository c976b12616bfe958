#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "optimize/clean/policy.h"
#include "table/table.h"

// Which data files are too old. A manifest only nominates a file, since its bounds can be wrong. The rows decide.
namespace meltrun::optimize {

struct ExpiredData {
  std::vector<iceberg::FilePtr> files;
  std::optional<std::string> notice;  // Why others seem too old, and stay.
};

// The time before which rows expire, as the column of times holds it.
struct Cutoff {
  iceberg::Field column;
  iceberg::Literal value;
  DataExpiry policy;
};

enum class Age { kExpired, kNotExpired, kUnknownFormat };

// Reads the column of times from every row of the file.
Age AgeOfRows(const table::Table& table, const iceberg::FilePtr& file, const Cutoff& cutoff);

// It reads nothing itself, and asks `age_of` about each file whose partition or statistics say that it is too old.
// Throws if the field is absent or does not hold times.
ExpiredData PlanDataExpiry(const iceberg::TableMetadata& table, const std::vector<iceberg::FilePtr>& files,
                           const DataExpiry& expiry, int64_t now_ms,
                           const std::function<Age(const iceberg::FilePtr&, const Cutoff&)>& age_of = nullptr);

// Notes in `next` when the table's rows last changed, if it is losing the snapshot that tells.
void KeepLastWriteTime(const iceberg::TableMetadata& table, iceberg::TableMetadata& next);

}  // namespace meltrun::optimize
