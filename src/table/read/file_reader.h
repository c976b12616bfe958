#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "iceberg/predicate.h"
#include "table/read/stored_file.h"
#include "table/table.h"

namespace meltrun::table {

// Consecutive rows of one file.
struct FileRows {
  BatchPtr batch;
  int64_t first_position = 0;
};

// Gives the next rows each time it is called, and then nothing.
using FileStream = std::move_only_function<std::optional<FileRows>()>;

// The row groups that start within [begin, end) of a file.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = INT64_MAX;
};

// Reads a data or delete file as the table sees it, whatever schema it was written with. Errors name the file.
class FileReader {
 public:
  struct Request {
    iceberg::Type columns;            // By field id. The row lineage columns may be among them.
    iceberg::Predicate filter;        // Only skips row groups. Its fields are found in the table's schemas.
    std::vector<int> dictionary_ids;  // String columns that may come dictionary-encoded.
  };

  FileReader(const Table& table, iceberg::FilePtr file);

  // The stream must not outlive the reader. Threads may read at the same time.
  FileStream Read(const Request& request, ByteRange range = {}) const;

 private:
  bool MayMatch(size_t row_group, const iceberg::Predicate& filter) const;
  std::map<int, iceberg::Literal> IdentityValues() const;
  BatchPtr WithLineage(BatchPtr batch, const iceberg::Type& columns, int64_t first_position) const;

  const iceberg::TableMetadata& table_;
  iceberg::FilePtr file_;
  std::unique_ptr<StoredFile> contents_;
  iceberg::Type stored_;
};

}  // namespace meltrun::table
