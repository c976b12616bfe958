#pragma once

#include "parquet/column_cursor.h"
#include "parquet/footer.h"

// The parts of reading that are delegated to Arrow's Parquet reader: footers, schemas, and columns that are not flat.
namespace meltrun::parquet {

// Reads and parses a file's footer. `tail_bytes` is how much of the file's end `fetch` can return without a request.
Footer ReadFooter(const FetchExtents& fetch, int64_t file_size, int64_t tail_bytes);
SchemaPtr ArrowSchemaOf(const Footer& footer);

// The bytes of one column chunk, and the index of its leaf column.
struct Chunk {
  int leaf;
  LazyBytes bytes;
};

// Opens a top-level column of any type, given the chunks of all its leaves. Unlike OpenFlatColumn, the cursor also
// decodes the rows that it skips.
std::unique_ptr<ColumnCursor> OpenAnyColumn(const Footer& footer, int row_group, std::vector<Chunk> chunks,
                                            int64_t batch_rows);

}  // namespace meltrun::parquet
