#pragma once

#include <array>
#include <flat_map>
#include <optional>
#include <string>
#include <string_view>

namespace meltrun::iceberg {

// The statistics that a manifest records for one column of one file. An absent member is unknown.
struct ColumnMetrics {
  std::optional<int64_t> bytes;
  std::optional<int64_t> values;  // Nulls and NaNs included.
  std::optional<int64_t> nulls;
  std::optional<int64_t> nans;
  // The bounds, in Iceberg's binary single-value form.
  std::optional<std::string> lower;
  std::optional<std::string> upper;

  bool operator==(const ColumnMetrics&) const = default;
};

// The ColumnMetrics of all columns of one file. They stay in the manifest's Avro encoding and are decoded on demand,
// because a process holds them for every file and looks at few.
class FileMetrics {
 public:
  using ById = std::flat_map<int, ColumnMetrics>;
  // One Avro-encoded map from field id for each member of ColumnMetrics, in order. An absent map is empty.
  using Maps = std::array<std::string_view, 6>;

  FileMetrics() = default;
  explicit FileMetrics(const ById& columns);
  static FileMetrics FromMaps(const Maps& maps);

  // Decodes the metrics of all columns.
  ById Unpacked() const;
  // Decodes the metrics of one column.
  ColumnMetrics Of(int field_id) const;
  // Returns the column's only value if its lower and upper bounds are equal, and otherwise nullopt.
  std::optional<std::string_view> OnlyValueOf(int field_id) const;

  bool operator==(const FileMetrics& other) const { return Unpacked() == other.Unpacked(); }

 private:
  Maps maps() const;

  std::string packed_;  // The six maps, each preceded by its length.
};

}  // namespace meltrun::iceberg
