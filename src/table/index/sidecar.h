#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"
#include "storage/object_store.h"
#include "table/keys.h"

// A sidecar is one file of a secondary index. For one column of some data files, it maps each value's hash to the
// blocks of rows that contain it. It describes every row, deleted or not, so no commit can make it wrong.
namespace meltrun::table {

inline constexpr int64_t kIndexBlockRows = 4096;
inline constexpr std::string_view kSidecarSuffix = ".index";

// The hash under which a value is indexed. The value must not be null, a float or a boolean.
uint32_t IndexHash(const iceberg::Literal& value);
uint32_t IndexHash(int64_t value);
uint32_t IndexHash(Int128 value);
uint32_t IndexHash(std::string_view value);

// Identifies a data file in a sidecar: a hash of its path and of everything that determines the values of `column` in
// it.
Key IndexedFileId(const iceberg::TableMetadata& table, const iceberg::Field& column, const iceberg::DataFile& file);

// A data file as a sidecar's footer records it.
struct IndexedFile {
  Key id;  // From IndexedFileId, or zero if the file's entries are incomplete.
  uint64_t blocks = 0;
};

// Says that a value with this hash occurs in this block of kIndexBlockRows rows.
struct IndexEntry {
  uint32_t hash = 0;
  uint32_t block = 0;  // Numbered consecutively through all of the sidecar's files.

  // The order of entries in a sidecar.
  uint64_t rank() const { return uint64_t{hash} << 32U | block; }
};

// A page of entries as a sidecar's footer records it.
struct SidecarPage {
  uint64_t first = 0;  // The first entry, encoded as hash * total blocks + block.
  uint32_t entries = 0;
  uint32_t bytes = 0;
  uint64_t checksum = 0;
};

// Writes one sidecar that describes `files`.
class SidecarWriter {
 public:
  SidecarWriter(storage::ObjectStore& store, const std::string& location, std::vector<IndexedFile> files);

  // Entries must come in ascending order of rank, without repeats.
  void Add(IndexEntry entry);
  // Writes the footer, and returns the sidecar's size in bytes.
  int64_t Close();

 private:
  void WritePage();

  std::unique_ptr<storage::OutputFile> output_;
  std::vector<IndexedFile> files_;
  uint64_t blocks_ = 0;
  std::vector<uint64_t> numbers_;  // The encoded entries of the unwritten page.
  std::vector<SidecarPage> pages_;
  int64_t size_ = 0;
};

// Reads a sidecar. A damaged or deleted file is reported by returning nullopt or false. Other store failures throw.
class Sidecar {
 public:
  // Receives an entry. `file` is an index into files(), and `block` is numbered within that file.
  using Visit = std::function<void(uint32_t hash, size_t file, uint32_t block)>;

  // Reads the footer. `tag` is for this read and all later ones.
  static std::optional<Sidecar> Open(storage::ObjectStore& store, const std::string& location,
                                     const storage::CacheTag& tag = {});

  const std::string& location() const { return location_; }
  int64_t size_bytes() const { return size_bytes_; }
  const std::vector<IndexedFile>& files() const { return files_; }

  // Find visits the entries with these ascending `hashes`, and ForEach visits all entries. Both return false if they
  // could not read every page that they need.
  bool Find(std::span<const uint32_t> hashes, const Visit& visit) const;
  bool ForEach(const Visit& visit) const;
  // Reads every page and verifies its checksum.
  bool IsIntact() const;

 private:
  std::vector<size_t> AllPages() const { return {std::from_range, std::views::iota(size_t{0}, pages_.size())}; }
  // Passes each page's encoded entries to `consume`. If that is null, only verifies the checksums.
  bool ReadPages(const std::vector<size_t>& pages, const std::function<void(std::span<const uint64_t>)>& consume) const;
  void VisitEntry(uint64_t number, const Visit& visit) const;

  storage::ObjectStore* store_ = nullptr;
  std::string location_;
  storage::CacheTag tag_;
  int64_t size_bytes_ = 0;
  std::vector<IndexedFile> files_;
  std::vector<uint64_t> first_blocks_;  // The first block of each file, followed by the total number of blocks.
  std::vector<SidecarPage> pages_;
  std::vector<int64_t> page_offsets_;
};

}  // namespace meltrun::table
