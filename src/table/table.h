#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory_share.h"
#include "base/spill.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "catalog/catalog.h"
#include "iceberg/manifest.h"
#include "storage/relocation.h"

namespace meltrun::table {

// What work on tables may use.
struct Environment {
  storage::ObjectStore& store;
  catalog::Catalog& catalog;
  Clock& clock;
  ThreadPool& pool;
  int64_t memory_bytes;
  std::filesystem::path cache_folder;  // Local, and safe to delete at any time.
  std::filesystem::path spill_folder;  // For what a read cannot keep in memory.
  storage::Relocation relocation;      // If the store applies one. Deletes name their files, so they need it too.
  // For the equality deletes of all scans together.
  std::shared_ptr<MemoryShare> delete_memory = std::make_shared<MemoryShare>(memory_bytes / 4);
  // For what all sorts together have put aside.
  std::shared_ptr<Spill> spill = std::make_shared<Spill>(std::min(memory_bytes / 16, 256 * kMiB), spill_folder);
  // Each key index holds a copy, by which they know how many share their memory.
  std::shared_ptr<const int> key_indexes = std::make_shared<const int>();

  // The threads on which to wait for several files beside this one.
  ThreadPool& PoolFor(const std::string& location) const {
    ThreadPool* requests = store.RequestPool(location);
    return requests != nullptr ? *requests : pool;
  }

  Environment WithStore(storage::ObjectStore& other) const {
    return {other, catalog, clock, pool, memory_bytes, cache_folder, spill_folder, relocation, delete_memory, spill};
  }
  // With threads and memory of its own.
  Environment WithShare(ThreadPool& threads, int64_t bytes) const {
    return {store, catalog, clock, threads, bytes, cache_folder, spill_folder, relocation};
  }
};

// Suggests another name.
Error NoSuchTable(catalog::Catalog& catalog, const catalog::TableName& name);

// A table at one version, with the manifests read so far. Threads may read it together, but not while it moves.
class Table {
 public:
  using Entries = std::shared_ptr<const std::vector<iceberg::ManifestEntry>>;

  // `version` is empty for a table that its first commit will create.
  Table(const Environment& environment, catalog::TableName name, std::optional<catalog::TableVersion> version)
      : environment_(environment), name_(std::move(name)), version_(std::move(version)) {}
  // Loads its current version. Throws if there is no such table.
  Table(const Environment& environment, const catalog::TableName& name);

  const Environment& environment() const { return environment_; }
  const catalog::TableName& name() const { return name_; }
  const std::optional<catalog::TableVersion>& version() const { return version_; }
  bool exists() const { return version_.has_value(); }
  std::string metadata_location() const { return version_ ? version_->metadata_location : ""; }
  const iceberg::TableMetadata& metadata() const;
  const iceberg::Snapshot* current_snapshot() const { return exists() ? metadata().current_snapshot() : nullptr; }

  // Moves to the catalog's current version, and tells whether that is another one.
  bool Refresh();
  void MoveTo(catalog::TableVersion version) { version_ = std::move(version); }

  // None if `snapshot` is null.
  std::vector<iceberg::Manifest> Manifests(const iceberg::Snapshot* snapshot) const;
  std::vector<Entries> EntriesOf(const std::vector<iceberg::Manifest>& manifests) const;
  // Spares reading back the manifests and the list of the snapshot that was written last.
  void RememberWritten(std::map<std::string, BufferPtr> files) const;

 private:
  BufferPtr ReadMetadata(const std::string& location) const;
  Entries ReadEntries(const iceberg::Manifest& manifest) const;

  const Environment& environment_;
  catalog::TableName name_;
  std::optional<catalog::TableVersion> version_;

  // Only the snapshot that was asked for last stays cached.
  mutable std::mutex cache_mutex_;
  mutable std::map<std::string, BufferPtr> written_;
  mutable std::string listed_location_;
  mutable std::vector<iceberg::Manifest> listed_;
  mutable std::map<std::pair<std::string, std::optional<int64_t>>, Entries> entries_;
};

}  // namespace meltrun::table
