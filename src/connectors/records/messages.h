#pragma once

#include "connectors/records/source.h"

namespace meltrun::ingest {

// A block of messages, which are records with a key, headers and a time as in Kafka. It owns copies of their bytes. A
// subclass implements Block's functions about positions in its source.
class Messages : public Block {
 public:
  // Copies the message's key, value and headers, and appends it to `records`.
  void Add(Record message);

 private:
  std::vector<BufferPtr> chunks_;
  std::span<char> room_;  // The unused end of the last chunk.
};

}  // namespace meltrun::ingest
