#include "storage/metered_store.h"

#include "base/meter.h"

namespace meltrun::storage {
namespace {

class MeteredOutput final : public OutputFile {
 public:
  MeteredOutput(std::unique_ptr<OutputFile> inner, std::string location)
      : inner_(std::move(inner)), location_(std::move(location)) {}

  void Write(std::string_view bytes) override {
    Count(Counter::kBytesWritten, std::ssize(bytes));
    inner_->Write(bytes);
  }
  void Close() override {
    CountStoreRequest(Counter::kPutRequests, location_);
    inner_->Close();
  }

 private:
  std::unique_ptr<OutputFile> inner_;
  std::string location_;
};

}  // namespace

BufferPtr MeteredStore::ReadRange(const std::string& location, int64_t offset, int64_t length) {
  CountStoreRequest(Counter::kGetRequests, location);
  BufferPtr bytes = ForwardingStore::ReadRange(location, offset, length);
  Count(Counter::kBytesRead, bytes->size());
  return bytes;
}

FileTail MeteredStore::ReadTail(const std::string& location, int64_t length) {
  CountStoreRequest(Counter::kGetRequests, location);
  FileTail tail = ForwardingStore::ReadTail(location, length);
  Count(Counter::kBytesRead, tail.bytes->size());
  return tail;
}

std::unique_ptr<OutputFile> MeteredStore::Create(const std::string& location) {
  return std::make_unique<MeteredOutput>(ForwardingStore::Create(location), location);
}

std::vector<ObjectInfo> MeteredStore::ListSome(const std::string& folder, const ListRange& range) {
  Count(Counter::kListRequests);
  return ForwardingStore::ListSome(folder, range);
}

void MeteredStore::DeleteAll(const std::vector<std::string>& locations) {
  Count(Counter::kDeleteRequests, std::ssize(locations));
  ForwardingStore::DeleteAll(locations);
}

}  // namespace meltrun::storage
