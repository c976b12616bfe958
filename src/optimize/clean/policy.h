#pragma once

#include <optional>
#include <string>

#include "base/properties.h"

namespace meltrun::optimize {

// Which snapshots stay. A branch's own settings come before these.
struct Retention {
  Millis age_max{};
  int64_t count_min = 1;
  std::optional<int64_t> count_max;  // It gives way to `age_min`.
  Millis age_min{};
  std::optional<Millis> ref_age_max;
  std::optional<Millis> checkpoint_age_max;  // Of another writer's last checkpoint.
};

struct DataExpiry {
  std::string field;
  Millis retention{};
  bool by_partition = true;  // Otherwise file by file.
  bool counts_from_last_commit = true;
  int64_t number_unit_ms = 1;
  std::string text_format;  // As for strftime.
};

struct Tagging {
  enum class Period { kDaily, kHourly, kMonthly };

  Period period = Period::kDaily;
  Millis offset{};
  std::optional<Millis> delay_max;
  std::string name_format;  // As for strftime.
  std::optional<Millis> age_max;
};

// A table's properties on cleaning, with Iceberg's and Apache Amoro's meanings.
struct CleaningPolicy {
  bool expires_in_background = true;
  Retention retention;
  bool deletes_old_metadata = true;
  bool drops_dangling_deletes = true;
  bool deletes_orphans = false;
  Millis orphan_age{};
  std::optional<DataExpiry> data_expiry;
  std::optional<Tagging> tagging;

  // Throws, naming the property, for a value that makes no sense.
  static CleaningPolicy Of(const Properties& properties);

  // How often to clean so that nothing outstays its time by much.
  Millis Interval() const;
};

}  // namespace meltrun::optimize
