#include "connectors/records/messages.h"

#include "base/error.h"
#include "base/units.h"

namespace meltrun::ingest {

void Messages::Add(Record message) {
  size_t size = message.headers.size_bytes() + message.key.size() + message.value.size();
  for (const auto& [name, value] : message.headers) size += name.size() + value.size();
  size = (size + alignof(Header) - 1) / alignof(Header) * alignof(Header);
  if (size > room_.size() || chunks_.empty()) {
    // Hundreds of partitions may each bring a few small messages.
    const size_t capacity = std::max<size_t>(size, kKiB << std::min<size_t>(2 * chunks_.size(), 8));
    chunks_.push_back(Unwrap(arrow::AllocateBuffer(static_cast<int64_t>(capacity + kRecordPadding))));
    room_ = {chunks_.back()->mutable_data_as<char>(), capacity};
  }
  const std::span headers(reinterpret_cast<Header*>(room_.data()), message.headers.size());
  char* next = room_.data() + headers.size_bytes();
  room_ = room_.subspan(size);
  const auto copied = [&](std::string_view bytes) {
    if (IsAbsent(bytes)) return bytes;
    next += bytes.copy(next, bytes.size());
    return std::string_view(next - bytes.size(), bytes.size());
  };
  for (size_t i = 0; const auto& [name, value] : message.headers)
    std::construct_at(&headers[i++], copied(name), copied(value));
  message.headers = headers;
  message.key = copied(message.key);
  message.value = copied(message.value);
  records.push_back(message);
}

}  // namespace meltrun::ingest
