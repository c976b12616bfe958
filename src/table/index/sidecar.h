#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "iceberg/data_file.h"
#include "iceberg/metadata.h"
#include "storage/object_store.h"
#include "table/keys.h"

// A sidecar tells, for one column of some data files, in which blocks of rows each value's hash occurs. It describes
// every row, dead or alive, so no commit can make it wrong.
namespace meltrun::table {

inline constexpr int64_t kIndexBlockRows = 4096;
inline constexpr std::string_view kSidecarSuffix = ".index";

// Of a value that is neither null, a float nor a boolean.
uint32_t IndexHash(const iceberg::Literal& value);
uint32_t IndexHash(int64_t value);
uint32_t IndexHash(Int128 value);
uint32_t IndexHash(std::string_view value);

// A hash of a data file's name and of all that decides which values `column` has in it.
Key IndexedFileId(const iceberg::TableMetadata& table, const iceberg::Field& column, const iceberg::DataFile& file);

struct IndexedFile {
  Key id;  // Zero for one whose entries are incomplete.
  uint64_t blocks = 0;
};

struct IndexEntry {
  uint32_t hash = 0;
  uint32_t block = 0;  // Counted through the sidecar's files.

  uint64_t rank() const { return uint64_t{hash} << 32U | block; }
};

struct SidecarPage {
  uint64_t first = 0;
  uint32_t entries = 0;
  uint32_t bytes = 0;
  uint64_t checksum = 0;
};

class SidecarWriter {
 public:
  SidecarWriter(storage::ObjectStore& store, const std::string& location, std::vector<IndexedFile> files);

  // In ascending rank, each once.
  void Add(IndexEntry entry);
  // Returns its size.
  int64_t Close();

 private:
  void WritePage();

  std::unique_ptr<storage::OutputFile> output_;
  std::vector<IndexedFile> files_;
  uint64_t blocks_ = 0;
  std::vector<uint64_t> numbers_;
  std::vector<SidecarPage> pages_;
  int64_t size_ = 0;
};

// What is damaged or gone is told by the result. Other failures of the store throw.
class Sidecar {
 public:
  // Hears of a file by its index, and of a block within it.
  using Visit = std::function<void(uint32_t hash, size_t file, uint32_t block)>;

  static std::optional<Sidecar> Open(storage::ObjectStore& store, const std::string& location);

  const std::string& location() const { return location_; }
  int64_t size_bytes() const { return size_bytes_; }
  const std::vector<IndexedFile>& files() const { return files_; }

  // Both return false if they could not visit all. `hashes` are ascending.
  bool Find(std::span<const uint32_t> hashes, const Visit& visit) const;
  bool ForEach(const Visit& visit) const;
  bool IsWhole() const;

 private:
  std::vector<size_t> AllPages() const { return {std::from_range, std::views::iota(size_t{0}, pages_.size())}; }
  // Without `consume`, it only checks them.
  bool ReadPages(const std::vector<size_t>& pages, const std::function<void(std::span<const uint64_t>)>& consume) const;
  void Tell(uint64_t number, const Visit& visit) const;

  storage::ObjectStore* store_ = nullptr;
  std::string location_;
  int64_t size_bytes_ = 0;
  std::vector<IndexedFile> files_;
  std::vector<uint64_t> first_blocks_;  // Of each file, and lastly the number of all.
  std::vector<SidecarPage> pages_;
  std::vector<int64_t> page_offsets_;
};

}  // namespace meltrun::table
