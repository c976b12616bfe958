#pragma once

#include <optional>
#include <string>

#include "base/properties.h"

namespace meltrun::optimize {

// Which snapshots and refs to keep. A ref's own settings override these.
struct Retention {
  Millis age_max{};  // Older snapshots expire, except for the newest `count_min`.
  int64_t count_min = 1;
  std::optional<int64_t> count_max;  // Snapshots of main beyond this many expire too, once older than `age_min`.
  Millis age_min{};
  std::optional<Millis> ref_age_max;  // A tag or branch expires when its snapshot is older than this.
  // How long to keep the snapshot with another streaming writer's last checkpoint. If unset, for ever.
  std::optional<Millis> checkpoint_age_max;
  // No snapshot but the current one is kept longer, whatever the other settings and the refs say. See PurgeInterval.
  std::optional<Millis> age_limit;
};

// Removes data files whose rows are all older than `retention`, from the `data-expire.*` properties.
struct DataExpiry {
  std::string field;  // The column that holds each row's time.
  Millis retention{};
  bool by_partition = true;             // Expires only whole partitions. Otherwise, single files.
  bool counts_from_last_commit = true;  // Ages count back from the last write. Otherwise, from now.
  int64_t number_unit_ms = 1;           // The unit of a column of longs.
  std::string text_format;              // The format of a column of strings, as for strftime.
};

// Creates a tag for each period, from the `tag.auto-create.*` properties.
struct Tagging {
  enum class Period { kDaily, kHourly, kMonthly };

  Period period = Period::kDaily;
  Millis offset{};                  // Shifts the periods' boundaries from those of UTC.
  std::optional<Millis> delay_max;  // No tag is made if the first snapshot after the period comes later than this.
  std::string name_format;          // As for strftime.
  std::optional<Millis> age_max;    // How long a tag is kept.
};

// A table's cleaning properties, with Iceberg's and Apache Amoro's meanings.
struct CleaningPolicy {
  bool expires_in_background = true;
  Retention retention;
  bool deletes_old_metadata = true;
  bool drops_dangling_deletes = true;
  bool deletes_orphans = false;
  Millis orphan_age{};  // Only orphan files older than this are deleted.
  std::optional<DataExpiry> data_expiry;
  std::optional<Tagging> tagging;

  // Throws, naming the property, if a value is invalid.
  static CleaningPolicy Of(const Properties& properties);

  // How often to clean, so that nothing is kept much longer than its retention.
  Millis Interval() const;
};

}  // namespace meltrun::optimize
