#pragma once

#include <mutex>

#include "catalog/catalog.h"

namespace meltrun::sql {

// What a client that browses the catalog is told of a table or a view.
struct Outline {
  iceberg::Type row = iceberg::Type::Struct({});
  std::vector<int> key_columns;  // Indexes into the fields of `row`, in the key's order.
  std::string comment;
  int64_t row_count = -1;  // An estimate, or -1 if there is none.
  int64_t bytes = 0;
  std::string definition;  // A view's query.
};
using OutlinePtr = std::shared_ptr<const Outline>;

// Keeps the outlines of all tables, which are far smaller than their metadata. Safe for concurrent use.
class OutlineCache {
 public:
  // The outline of each table and view. That of one that cannot be loaded is empty.
  //
  // A client browses with many queries. So where loading all tables is slow, their outlines are reused unchecked for
  // ten times as long as that took, and for a minute at most.
  std::map<catalog::TableName, OutlinePtr> Load(catalog::Catalog& catalog,
                                                const std::vector<catalog::TableName>& tables,
                                                const std::vector<catalog::TableName>& views);

 private:
  struct Kept {
    std::string metadata_location;
    OutlinePtr outline;
  };

  std::mutex mutex_;
  std::map<catalog::TableName, Kept> tables_;
  std::chrono::steady_clock::time_point next_check_;
};

}  // namespace meltrun::sql
