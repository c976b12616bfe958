#pragma once

#include <list>
#include <map>
#include <mutex>

#include "storage/object_store.h"

namespace meltrun::storage {

// Remembers small reads from remote stores: manifests, footers, vectors and small files. The system does that for
// local ones. Only for files that never change, as a table's do not.
class CachedStore final : public ForwardingStore {
 public:
  CachedStore(ObjectStore& inner, int64_t bytes_max) : ForwardingStore(inner), bytes_max_(bytes_max) {}

  BufferPtr ReadRange(const std::string& location, int64_t offset, int64_t length) override;
  Tail ReadTail(const std::string& location, int64_t length) override;

 private:
  using Request = std::tuple<std::string, std::optional<int64_t>, int64_t>;  // Without an offset, for a tail.
  using Answers = std::list<std::pair<Request, Tail>>;

  Tail Remembered(const Request& request, const std::function<Tail()>& read);

  const int64_t bytes_max_;
  std::mutex mutex_;
  int64_t bytes_ = 0;
  Answers answers_;  // The last used comes first.
  std::map<Request, Answers::iterator> places_;
};

}  // namespace meltrun::storage
