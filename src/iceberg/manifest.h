#pragma once

#include <optional>
#include <string>
#include <vector>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"

namespace meltrun::iceberg {

enum class EntryStatus { kExisting, kAdded, kDeleted };

struct ManifestEntry {
  EntryStatus status = EntryStatus::kAdded;
  FilePtr file;
};

struct PartitionSummary {
  bool contains_null = false;
  std::optional<bool> contains_nan;
  std::optional<std::string> lower;
  std::optional<std::string> upper;

  bool operator==(const PartitionSummary&) const = default;
};

// A manifest, as its manifest list describes it.
struct Manifest {
  struct Count {
    std::optional<int64_t> files;
    std::optional<int64_t> rows;

    bool operator==(const Count&) const = default;
  };

  std::string path;
  int64_t length = 0;
  std::optional<int> spec_id;  // Unknown without a manifest list, and then read from the manifest itself.
  bool holds_deletes = false;
  int64_t sequence_number = 0;
  int64_t min_sequence_number = 0;
  int64_t snapshot_id = 0;
  Count added;
  Count existing;
  Count deleted;
  std::vector<PartitionSummary> partitions;
  std::optional<std::string> key_metadata;
  std::optional<int64_t> first_row_id;

  bool operator==(const Manifest&) const = default;
};

// The files come with the snapshot id, sequence numbers and first row id that they inherit.
std::vector<ManifestEntry> ReadManifest(BufferPtr file, const Manifest& manifest, const TableMetadata& table);

struct EncodedManifest {
  std::string bytes;
  Manifest manifest;  // Without its path and first row id.
};

// `entries` share a partition spec, and are all data or all deletes.
EncodedManifest WriteManifest(const std::vector<ManifestEntry>& entries, const Snapshot& snapshot,
                              const TableMetadata& table);

// `summary` is its snapshot's, which tells a list that is cut off.
std::vector<Manifest> ReadManifestList(BufferPtr file, const Properties& summary = {});
// `header` goes into the Avro file's metadata. Its values must be UTF-8, as PyIceberg decodes them all.
std::string WriteManifestList(const std::vector<Manifest>& manifests, const Snapshot& snapshot, int format_version,
                              std::map<std::string, std::string> header = {});

}  // namespace meltrun::iceberg
