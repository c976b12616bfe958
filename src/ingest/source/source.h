#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/json.h"

namespace meltrun::ingest {

// simdjson reads up to this far past the end of a record.
inline constexpr size_t kRecordPadding = 64;

// Consecutive records of one stream, such as a file. It owns their bytes, and the padding after each.
class Block {
 public:
  virtual ~Block() = default;

  // The position that the stream is at once the first `count` records, at least one, are applied.
  virtual Json PositionAfter(size_t count) const = 0;
  // "orders.jsonl line 12", for a message.
  virtual std::string PlaceOf(size_t record) const = 0;

  std::string stream;     // The identity that its position is stored under.
  bool resumes = false;   // Whether the stream was picked up where it was left, and not at its start.
  bool is_first = false;  // Whether the stream starts anew with it, as when a file that is followed was replaced.
  std::vector<std::string_view> records;
};

class Source {
 public:
  virtual ~Source() = default;

  // Null if no record came within `patience`, or if the source has ended.
  virtual std::shared_ptr<const Block> Next(Millis patience) = 0;
  virtual bool ended() const = 0;
};

}  // namespace meltrun::ingest
