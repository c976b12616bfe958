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

// How the rows of some CSV are written, as its first rows and the options tell.
struct CsvHeader {
  char delimiter = ',';
  std::vector<std::string> names;
  bool has_decimal_commas = false;
  bool may_have_decimal_commas = false;  // The delimiter allows them, and the user has not said.
  bool shows_decimal_commas = false;     // Its first rows have some.
  bool has_ambiguous_points = false;     // Whether 1.234 may mean 1234.
  bool is_padded = false;                // A space follows each delimiter, and is no part of the value.
  bool quotes_numbers = false;           // Then quotes do not make a value text.
  bool quotes_nulls = false;             // Then "" is null in every column.
  bool is_header_assumed = false;        // The user has not said that the first row has the names.
  size_t trailing_delimiters = 0;        // After the last value of a row.
  std::string text;                      // The header row, if there is one.
};

// The columns that the folders of a file name, like region=eu, outermost first. A value may be null.
using FolderColumns = std::vector<std::pair<std::string, std::optional<std::string>>>;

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

  std::string location;  // Of a file.
  FolderColumns folder_columns;
  // A block that has these has no stream. They will never be read again, so the tables drop their positions in them.
  std::vector<std::string> forgotten_streams;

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
  // Whether a stream of that name is being read, or any table has a position in one.
  virtual bool Knows(const std::string& stream) const = 0;
  // Whether some table would hold a record twice if it were given twice, as one without a key would.
  virtual bool Appends() const = 0;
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
