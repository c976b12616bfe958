#pragma once

#include "parquet/column_cursor.h"
#include "parquet/footer.h"

// What is left to Arrow's own reader of whole files.
namespace meltrun::parquet {

// `tail_bytes` from the end of the file cost no request.
Footer ReadFooter(const FetchExtents& fetch, int64_t file_size, int64_t tail_bytes);
SchemaPtr ArrowSchemaOf(const Footer& footer);

struct Chunk {
  int leaf;
  LazyBytes bytes;
};

// Any column, from the chunks of all its leaves. Rows that it passes over are decoded too.
std::unique_ptr<ColumnCursor> OpenAnyColumn(const Footer& footer, int row_group, std::vector<Chunk> chunks,
                                            int64_t batch_rows);

}  // namespace meltrun::parquet
