#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "table/table.h"

namespace meltrun::table {

// The files that a table's metadata leads to, from any of its snapshots, however their locations are spelled.
//
// It keeps a hash for each file, so a collision can only make one seem reachable. It remembers the snapshots and
// manifests that it has read, so following a table costs requests only for the new ones.
class Reachability {
 public:
  void Follow(const Table& table, const iceberg::TableMetadata& version);
  bool Reaches(const std::string& location) const;

 private:
  using Hashes = std::shared_ptr<const std::vector<uint64_t>>;

  std::map<int64_t, std::vector<Hashes>> of_snapshot_;
  std::map<std::string, Hashes> of_manifest_;
  absl::flat_hash_set<uint64_t> all_;
};

// The files that these snapshots of the table lead to, and `kept` does not. What is gone already leads nowhere.
std::set<std::string> FilesOfSnapshots(const Table& table, std::span<const iceberg::Snapshot* const> snapshots,
                                       const Reachability& kept = {});

// The files that the table's metadata names other than through a snapshot.
std::set<std::string> FilesOfMetadata(const Table& table, const iceberg::TableMetadata& version);

}  // namespace meltrun::table
