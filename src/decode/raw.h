#pragma once

#include "iceberg/type.h"

namespace meltrun::ingest {

// The columns of a table of undecoded records.
inline const iceberg::Type& RawRow() {
  static const iceberg::Type kRow = iceberg::ParseType(
      "struct<topic: string, partition: int, offset: long, timestamp: timestamptz, key: binary, value: binary, "
      "headers: list<struct<key: string, value: binary>>>");
  return kRow;
}

}  // namespace meltrun::ingest
