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

// The services, threads and memory budget that all work on tables uses.
struct Environment {
  storage::ObjectStore& store;
  catalog::Catalog& catalog;
  Clock& clock;
  ThreadPool& pool;
  int64_t memory_bytes;
  std::filesystem::path cache_folder;  // Local, and safe to delete at any time.
  std::filesystem::path spill_folder;  // For temporary data that does not fit in memory.
  storage::Relocation relocation;      // The path mapping that `store` applies. Paths inside delete files need it too.
  // The memory for equality deletes, shared by all scans.
  std::shared_ptr<MemoryShare> delete_memory = std::make_shared<MemoryShare>(memory_bytes / 4);
  // Holds the temporary data of all sorts and writers, in memory at first and then on disk.
  std::shared_ptr<Spill> spill = std::make_shared<Spill>(std::min(memory_bytes / 16, 256 * kMiB), spill_folder);
  // Each KeyIndex holds a copy, so the use count says how many indexes share the memory budget.
  std::shared_ptr<const int> key_indexes = std::make_shared<const int>();

  // The pool on which to fetch several files from the same store as `location` in parallel.
  ThreadPool& PoolFor(const std::string& location) const {
    ThreadPool* requests = store.RequestPool(location);
    return requests != nullptr ? *requests : pool;
  }

  // A copy that uses another store, and shares the threads and the memory budget.
  Environment WithStore(storage::ObjectStore& other) const {
    return {other,        catalog,    clock,         pool,  memory_bytes, cache_folder,
            spill_folder, relocation, delete_memory, spill, key_indexes};
  }
  // The same for another catalog.
  Environment WithCatalog(catalog::Catalog& other) const {
    return {store,        other,      clock,         pool,  memory_bytes, cache_folder,
            spill_folder, relocation, delete_memory, spill, key_indexes};
  }
  // A copy with its own threads and memory budget.
  Environment WithShare(ThreadPool& threads, int64_t bytes) const {
    return {store, catalog, clock, threads, bytes, cache_folder, spill_folder, relocation};
  }
};

// The error for a missing table. Its hint suggests a similar name from the catalog.
Error NoSuchTable(catalog::Catalog& catalog, const catalog::TableName& name);

// A table at one version, with a cache of the manifests read so far. Threads may read it concurrently, but not during
// Refresh or MoveTo.
class Table {
 public:
  // The entries of one manifest.
  using Entries = std::shared_ptr<const std::vector<iceberg::ManifestEntry>>;

  // `version` is empty for a table that its first commit will create.
  Table(const Environment& environment, catalog::TableName name, std::optional<catalog::TableVersion> version)
      : environment_(environment), name_(std::move(name)), version_(std::move(version)) {}
  // Loads the table's current version. Throws if there is no such table.
  Table(const Environment& environment, const catalog::TableName& name);

  const Environment& environment() const { return environment_; }
  const catalog::TableName& name() const { return name_; }
  const std::optional<catalog::TableVersion>& version() const { return version_; }
  bool exists() const { return version_.has_value(); }
  std::string metadata_location() const { return version_ ? version_->metadata_location : ""; }
  const iceberg::TableMetadata& metadata() const;  // The table must exist.
  const iceberg::Snapshot* current_snapshot() const { return exists() ? metadata().current_snapshot() : nullptr; }
  // Whether the table's files are, or will be, in an object store.
  bool IsRemote() const;

  // Moves to the catalog's current version. Returns whether the version changed. Throws if the table was dropped.
  bool Refresh();
  void MoveTo(catalog::TableVersion version) { version_ = std::move(version); }

  // Returns the snapshot's manifests, or none if `snapshot` is null.
  std::vector<iceberg::Manifest> Manifests(const iceberg::Snapshot* snapshot) const;
  // Returns the entries of each manifest, reading the uncached ones in parallel.
  std::vector<Entries> EntriesOf(const std::vector<iceberg::Manifest>& manifests) const;
  // Caches the manifests and manifest list just written, by location, so that they need not be read back.
  void RememberWritten(std::map<std::string, BufferPtr> files) const;

 private:
  BufferPtr ReadMetadata(const std::string& location, int64_t snapshot_id) const;
  Entries ReadEntries(const iceberg::Manifest& manifest) const;

  const Environment& environment_;
  catalog::TableName name_;
  std::optional<catalog::TableVersion> version_;

  // Guards the members below. Only the snapshot that was asked for last stays cached.
  mutable std::mutex cache_mutex_;
  mutable std::map<std::string, BufferPtr> written_;
  mutable std::string listed_location_;  // The manifest list that `listed_` was read from.
  mutable std::vector<iceberg::Manifest> listed_;
  // By the manifest's path and first row id.
  mutable std::map<std::pair<std::string, std::optional<int64_t>>, Entries> entries_;
};

}  // namespace meltrun::table
