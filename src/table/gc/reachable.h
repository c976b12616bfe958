#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "table/table.h"

namespace meltrun::table {

// The set of files that a table's metadata refers to, from any of its snapshots, however their locations are spelled.
//
// It stores a hash for each file, so a collision can only make a file seem reachable, which is safe. It caches the
// snapshots and manifests that it has read, so an update reads only the new ones.
class Reachability {
 public:
  // Makes this the set of files of `version`, which is the table's metadata or a planned successor of it.
  void Update(const Table& table, const iceberg::TableMetadata& version);
  bool Reaches(const std::string& location) const;

 private:
  using Hashes = std::shared_ptr<const std::vector<uint64_t>>;

  // By snapshot id: the hashes of the files that the snapshot names itself, and then those of each of its manifests.
  std::map<int64_t, std::vector<Hashes>> of_snapshot_;
  std::map<std::string, Hashes> of_manifest_;  // By path: the hashes of the manifest and its live files.
  absl::flat_hash_set<uint64_t> all_;
};

// Returns the files that these snapshots refer to and `kept` does not reach. Manifests and manifest lists that have
// already been deleted are treated as empty.
std::set<std::string> FilesOfSnapshots(const Table& table, std::span<const iceberg::Snapshot* const> snapshots,
                                       const Reachability& kept = {});

// Returns the files that belong to `version` itself and not to a snapshot: current and earlier metadata files, the
// version hint, statistics files and any positions file.
std::set<std::string> FilesOfMetadata(const Table& table, const iceberg::TableMetadata& version);

}  // namespace meltrun::table
