#pragma once

#include <map>

#include "base/clock.h"
#include "storage/object_store.h"

namespace meltrun::simulation {

// An output file that collects its bytes in memory, and passes them to `put` when it is closed.
class WholeFile final : public storage::OutputFile {
 public:
  explicit WholeFile(std::function<void(std::string_view)> put) : put_(std::move(put)) {}

  void Write(std::string_view bytes) override { bytes_ += bytes; }
  void Close() override { put_(bytes_); }

 private:
  std::function<void(std::string_view)> put_;
  std::string bytes_;
};

// An object store in memory. Only one thread at a time may use it.
class MemoryStore final : public storage::ObjectStore {
 public:
  explicit MemoryStore(Clock& clock) : clock_(clock) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override {
    const BufferPtr& bytes = BytesAt(location);
    if (offset + length > bytes->size()) throw storage::CutOff(location, offset, length);
    return arrow::SliceBuffer(bytes, offset, length);
  }
  storage::FileTail ReadTail(const std::string& location, int64_t length) override {
    const BufferPtr& bytes = BytesAt(location);
    return {arrow::SliceBuffer(bytes, bytes->size() - std::min(length, bytes->size())), bytes->size()};
  }
  std::unique_ptr<storage::OutputFile> Create(const std::string& location) override {
    return std::make_unique<WholeFile>([this, location](std::string_view bytes) {
      files_[location] = {arrow::Buffer::FromString(std::string(bytes)), clock_.NowMs()};
    });
  }
  std::vector<storage::ObjectInfo> ListSome(const std::string& folder, const storage::ListRange& range) override {
    std::vector<storage::ObjectInfo> listed;
    for (const auto& [location, file] : files_) {
      if (location.starts_with(folder + "/") && location > range.after && listed.size() < range.count)
        listed.push_back({location, file.modified_ms, file.bytes->size()});
    }
    return listed;
  }
  void DeleteAll(const std::vector<std::string>& locations) override {
    for (const std::string& location : locations) {
      if (files_.erase(location) > 0) deleted_.push_back(location);
    }
  }

  bool Has(const std::string& location) const { return files_.contains(location); }
  // The files that have been deleted since the last call.
  std::vector<std::string> TakeDeleted() { return std::exchange(deleted_, {}); }

 private:
  struct Stored {
    BufferPtr bytes;
    int64_t modified_ms = 0;
  };

  const BufferPtr& BytesAt(const std::string& location) const {
    if (!Has(location)) throw Error(location + " does not exist", "", ErrorKind::kNotFound);
    return files_.at(location).bytes;
  }

  Clock& clock_;
  std::map<std::string, Stored> files_;
  std::vector<std::string> deleted_;
};

}  // namespace meltrun::simulation
