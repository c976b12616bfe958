#pragma once

#include <functional>

#include "decode/change_builder.h"

// Readers for the formats whose records are always plain rows.
namespace meltrun::ingest {

// Appends the record with this index in its block to a ChangeBuilder. The arguments that it was made from must outlive
// it.
using RowReader = std::function<void(size_t record)>;

RowReader CsvReader(const Block& block, const CsvHeader& header, ChangeBuilder& changes);
// Reads a block whose records are already decoded, in Block::rows.
RowReader ArrowReader(const Block& block, ChangeBuilder& changes);
// Makes a row of each record's undecoded bytes and its position, with the columns of RawRow.
RowReader RawReader(const Block& block, ChangeBuilder& changes);

// The unit of an Arrow date, time or timestamp type in nanoseconds, or 0 for any other type.
int64_t TimeUnitOf(const arrow::DataType& type);

}  // namespace meltrun::ingest
