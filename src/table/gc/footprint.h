#pragma once

#include <array>

#include "table/table.h"

namespace meltrun::table {

// The bytes that a table occupies. They are estimated from metadata, since listing every file would be expensive.
struct Footprint {
  int64_t data_bytes = 0;       // The current data and delete files.
  int64_t history_bytes = 0;    // Data and delete files that only earlier snapshots have.
  int64_t metadata_bytes = 0;   // The current manifests and metadata file, and the files in the metadata log.
  int64_t index_bytes = 0;      // The sidecar files of secondary indexes.
  int64_t key_index_bytes = 0;  // The key index, on this machine's disk.

  static Footprint Of(const Table& table);

  // The bytes in the object store, which is all but the key index.
  int64_t in_store() const { return data_bytes + history_bytes + metadata_bytes + index_bytes; }
  bool operator==(const Footprint&) const = default;
};

// Each member of Footprint with its name, for serializing.
inline constexpr auto kFootprintParts = std::to_array<std::pair<const char*, int64_t Footprint::*>>({
    {"data_bytes", &Footprint::data_bytes},
    {"history_bytes", &Footprint::history_bytes},
    {"metadata_bytes", &Footprint::metadata_bytes},
    {"index_bytes", &Footprint::index_bytes},
    {"key_index_bytes", &Footprint::key_index_bytes},
});

}  // namespace meltrun::table
