#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/arrow.h"
#include "parquet/footer.h"

namespace arrow::io {
class RandomAccessFile;
}

namespace meltrun::parquet {

// Gives the next batch each time it is called, and then null.
using BatchStream = std::move_only_function<BatchPtr()>;

// An open file. Threads may read its row groups at the same time.
class Reader {
 public:
  using ReadRange = std::function<BufferPtr(int64_t offset, int64_t length)>;

  // `tail` is the end of the file, fetched already. Whatever lies within it costs no further request.
  Reader(const BufferPtr& tail, int64_t file_size, ReadRange read_range);

  const Footer& footer() const { return footer_; }
  const SchemaPtr& schema() const { return schema_; }

  // `columns` are indexes into schema(), ascending, and at least one. The string columns among `as_dictionaries`
  // come as dictionary arrays if the row group stores them wholly so.
  BatchStream Read(size_t row_group, const std::vector<int>& columns,
                   const std::vector<int>& as_dictionaries = {}) const;

 private:
  std::shared_ptr<arrow::io::RandomAccessFile> input_;
  Footer footer_;
  SchemaPtr schema_;
};

}  // namespace meltrun::parquet
