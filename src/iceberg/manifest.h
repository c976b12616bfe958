#pragma once

#include <optional>
#include <string>
#include <vector>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"

namespace meltrun::iceberg {

// Whether the snapshot that wrote a manifest kept, added or removed a file. The values are the codes that manifests
// store.
enum class EntryStatus { kExisting, kAdded, kDeleted };

// One record of a manifest.
struct ManifestEntry {
  EntryStatus status = EntryStatus::kAdded;
  FilePtr file;
};

// The range of one partition field's values over all files of a manifest. The bounds are in Iceberg's binary form.
struct PartitionSummary {
  bool contains_null = false;
  std::optional<bool> contains_nan;
  std::optional<std::string> lower;
  std::optional<std::string> upper;

  bool operator==(const PartitionSummary&) const = default;
};

// A manifest, as its manifest list describes it.
struct Manifest {
  // The number of entries with one status, and of the rows in their files. Format version 1 may omit them.
  struct Count {
    std::optional<int64_t> files;
    std::optional<int64_t> rows;

    bool operator==(const Count&) const = default;
  };

  std::string path;
  int64_t length = 0;
  std::optional<int> spec_id;  // Absent if the snapshot has no manifest list; the manifest's header has it then.
  bool holds_deletes = false;
  int64_t sequence_number = 0;
  int64_t min_sequence_number = 0;
  int64_t snapshot_id = 0;
  Count added;
  Count existing;
  Count deleted;
  std::vector<PartitionSummary> partitions;  // One for each field of the partition spec.
  std::optional<std::string> key_metadata;
  std::optional<int64_t> first_row_id;

  bool operator==(const Manifest&) const = default;
};

// Decodes the bytes of a manifest. Entries inherit a missing snapshot id, sequence number or first row id from
// `manifest`.
std::vector<ManifestEntry> ReadManifest(BufferPtr file, const Manifest& manifest, const TableMetadata& table);

// The bytes of a new manifest, and its entry for the manifest list.
struct EncodedManifest {
  std::string bytes;
  Manifest manifest;  // The caller fills in its path and first row id.
};

// Encodes a manifest for `snapshot`. `entries` must not be empty, must share a partition spec, and must be all data
// files or all delete files.
EncodedManifest WriteManifest(const std::vector<ManifestEntry>& entries, const Snapshot& snapshot,
                              const TableMetadata& table);

// Decodes a manifest list. `summary` is the summary of its snapshot, whose file counts are used to detect a truncated
// list.
std::vector<Manifest> ReadManifestList(BufferPtr file, const Properties& summary = {});
// Encodes a manifest list. `header` is added to the Avro file's metadata; its values must be UTF-8, as PyIceberg
// decodes them all.
std::string WriteManifestList(const std::vector<Manifest>& manifests, const Snapshot& snapshot, int format_version,
                              std::map<std::string, std::string> header = {});

}  // namespace meltrun::iceberg
