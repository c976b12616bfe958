#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arrow.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/units.h"
#include "table/commit/positions.h"

namespace meltrun::ingest {

// simdjson reads up to this far past the end of a record.
inline constexpr size_t kRecordPadding = 64;

inline constexpr size_t kUsualBlockBytes = kMiB;

// Kafka tells absent bytes from empty ones.
inline bool IsAbsent(std::string_view bytes) { return bytes.data() == nullptr; }

struct Header {
  std::string_view name;
  std::string_view value;
};

struct Record {
  std::string_view value;
  int64_t offset = 0;  // Rises within its stream.
  std::string_view key;
  std::span<const Header> headers;
  int64_t timestamp_ms = -1;
  bool is_wanted = true;  // Otherwise it is only there to be counted.
};

struct CsvHeader {
  char delimiter = ',';
  std::vector<std::string> names;
  bool has_decimal_commas = false;
  bool shows_decimal_commas = false;  // Its first rows have some, though the user has not said so.
};

// Consecutive records of one stream, such as a file or a partition. It owns their bytes, and the padding after each.
// It may have none, and only move the position.
class Block {
 public:
  virtual ~Block() = default;

  // The position that the stream is at once the first `count` records are applied. Its "offset" is past theirs, and
  // not past the next one's.
  virtual Json PositionAfter(size_t count) const = 0;
  // A table at `position`, which may be null, wants no record with a lower offset.
  virtual int64_t ReachOf(const Json& position) const = 0;
  // "orders.jsonl line 12", for a message.
  virtual std::string PlaceOf(size_t record) const = 0;

  bool has_messages() const { return !topic.empty(); }
  const std::string& topic_or_stream() const { return has_messages() ? topic : stream; }

  std::string stream;     // The identity that its position is stored under.
  bool resumes = false;   // Whether the stream was picked up where it was left, and not at its start.
  bool is_first = false;  // Whether the stream starts anew with it, as when a file that is followed was replaced.
  std::vector<Record> records;

  std::string topic;  // Only Kafka's messages have one.
  int partition = 0;
  bool has_sibling_partitions = false;

  // The columns that the folders of a file name, like region=eu, outermost first. A value may be null.
  std::vector<std::pair<std::string, std::optional<std::string>>> folder_columns;

  std::shared_ptr<const CsvHeader> csv;           // Set if the records are rows of a CSV file.
  BatchPtr rows;                                  // Set if they come decoded: a row for each, in place of its value.
  const iceberg::TableMetadata* table = nullptr;  // If they are a table's.
};

// Where the tables are in a stream.
struct Resumption {
  std::vector<Json> wanted;  // The source starts at the least. Null for a table that has none.
  std::vector<Json> others;  // These hold nothing back, but ReachOf will be asked about them.
};

// What a source asks of the tables that it feeds.
class Destinations {
 public:
  virtual ~Destinations() = default;

  // Looks again at what the tables have stored, which another process may have moved.
  virtual void Refresh() = 0;
  // Says that `stream` is about to be read.
  virtual Resumption Resume(const std::string& stream, const std::string& topic) = 0;
  // Whether any might take a message with these headers.
  virtual bool Wants(std::span<const Header> headers) const = 0;
  // Some position of each stream that any table has one of.
  virtual table::Positions Known() const = 0;
  // Each table that has records in a block pays a fixed price for it, so among many it should be larger than usual.
  virtual size_t BlockBytes() const = 0;
};

class Source {
 public:
  virtual ~Source() = default;

  // Comes first. `destinations` is used only within calls to the source.
  virtual void Open(Destinations& /*destinations*/) {}
  // Null if no record came within `patience`, or if the source has ended.
  virtual std::shared_ptr<const Block> Next(Millis patience) = 0;
  // Until then, it may keep records back to fill a block of Destinations::BlockBytes.
  virtual void MayHoldUntil(int64_t /*time_ms*/) {}
  virtual bool ended() const = 0;
  // From 0 to 1, if it is known.
  virtual double share_read() const { return 0; }

  // While true, it gives nothing more until every table has committed its position and it is acknowledged.
  virtual bool awaits_commit() const { return false; }
  // Before a commit. Throws if what it gave has turned out not to follow from the stored positions.
  virtual void Confirm() {}
  // After one: no table will need these streams before these positions. If it `is_drained`, that was the commit it
  // awaited.
  virtual void Acknowledge(const table::Positions& /*least*/, bool /*is_drained*/) {}
};

}  // namespace meltrun::ingest
