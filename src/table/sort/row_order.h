#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "iceberg/data_file.h"
#include "iceberg/sort_order.h"

namespace meltrun::table {

// An order to put a partition's rows in: by one field after another, or along a Z curve through all of them.
struct RowOrder {
  iceberg::SortOrder fields;
  bool is_z = false;

  // Both throw a usage error. A Z curve through one column is a plain order.
  static RowOrder Linear(std::string_view text, const iceberg::Type& row);
  static RowOrder Z(std::string_view text, const iceberg::Type& row);

  // Whether rows of this type can be put in it.
  bool Fits(const iceberg::Type& row) const;
  // "Z-order by a, b"
  std::string Describe(const iceberg::Type& row) const;
  std::vector<int> SourceIds() const;

  Json ToJson() const;
  static RowOrder FromJson(const Json& json);

  bool operator==(const RowOrder&) const = default;
};

// How a file stands to an order. Iceberg can record only the table's own sort orders, so the file's name tells.
enum class Standing {
  kUnsorted,
  kProvisional,  // Sorted along with some files, but not with all the settled ones that it overlaps.
  kSettled,
};

struct Sorting {
  RowOrder order;
  Standing standing = Standing::kSettled;  // Of the files that it makes.
  // A field of a plain order, with none before it that has two values. Its nulls and NaNs get files of their own.
  std::optional<size_t> parted_field;
};

// What comes before the extension in the name of a sorted file.
std::string MarkOf(const RowOrder& order, Standing standing);
// Whether it is marked as settled in any order.
bool IsSettled(const iceberg::DataFile& file);

}  // namespace meltrun::table
