#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arrow.h"
#include "base/json.h"
#include "base/units.h"
#include "iceberg/metadata.h"

namespace meltrun::ingest {

// simdjson reads up to this far past the end of a record.
inline constexpr size_t kRecordPadding = 64;

// The size that sources aim for when they fill a Block.
inline constexpr size_t kUsualBlockBytes = kMiB;

// Whether `bytes` is null, as opposed to empty. Kafka tells the two apart in keys, values and headers.
inline bool IsAbsent(std::string_view bytes) { return bytes.data() == nullptr; }

// A header of a Kafka message.
struct Header {
  std::string_view name;
  std::string_view value;
};

// One undecoded unit of input: a Kafka message, a JSON object or a CSV row. Its bytes belong to its Block.
struct Record {
  std::string_view value;
  int64_t offset = 0;  // Increases within the record's stream.
  std::string_view key;
  std::span<const Header> headers;
  int64_t timestamp_ms = -1;  // Negative if the record has none.
  bool is_wanted = true;      // False if the source has filtered the record out, and delivers it only to be counted.
};

// The column names and the syntax of a CSV input, as found from its first rows and the user's options.
struct CsvHeader {
  char delimiter = ',';
  std::vector<std::string> names;
  bool has_decimal_commas = false;       // The user has said that numbers are written like 1,5.
  bool may_have_decimal_commas = false;  // The user has not said so, but the delimiter is not a comma.
  bool shows_decimal_commas = false;     // The first rows have a value like 1,5.
  bool has_ambiguous_points = false;     // Whether 1.234 may mean 1234.
  bool is_padded = false;                // Spaces follow each delimiter, and are not part of the value.
  bool quotes_numbers = false;           // The writer quotes numbers too, so quotes do not make a value text.
  bool quotes_nulls = false;             // The writer quotes every cell, so "" is null in every column.
  bool is_header_assumed = false;        // The user has not said that the first row has the names.
  size_t trailing_delimiters = 0;        // How many delimiters follow the last value of a row.
  std::string text;                      // The header row, if there is one.
};

// The names and values of the columns that a file's folders give, like region=eu, outermost first.
using FolderColumns = std::vector<std::pair<std::string, std::optional<std::string>>>;

// Consecutive records of one stream, such as a file or a Kafka partition. A block owns the records' bytes, and
// kRecordPadding readable bytes follow each. A block without records only advances the stream's position.
class Block {
 public:
  virtual ~Block() = default;

  // The stream position to store once the first `count` records are applied. Its "offset" is greater than the offsets
  // of those records, and at most that of the next record.
  virtual Json PositionAfter(size_t count) const = 0;
  // The lowest record offset that a table still needs if its stored position is `position`, which may be null.
  virtual int64_t ReachOf(const Json& position) const = 0;
  // Names a record for an error message, like "orders.jsonl line 12".
  virtual std::string PlaceOf(size_t record) const = 0;

  // Whether the records are Kafka messages, and not parts of a file.
  bool has_messages() const { return !topic.empty(); }
  // What an error message calls one of the records.
  std::string_view record_noun() const { return has_messages() ? "the record" : "the line"; }
  const std::string& topic_or_stream() const { return has_messages() ? topic : stream; }

  std::string stream;     // The name that the stream's position is stored under.
  bool resumes = false;   // Whether reading began at a stored position, and not at the stream's start.
  bool is_first = false;  // Whether the stream starts over with this block, as when a followed file was replaced.
  std::vector<Record> records;

  std::string topic;  // Empty unless the records are Kafka messages.
  int partition = 0;
  // Whether the topic has other partitions, whose records have no order against these.
  bool has_sibling_partitions = false;

  std::string location;  // The location of the file, if the records come from one.
  FolderColumns folder_columns;
  // Streams that will never be read again, so tables drop their positions. A block with any has no `stream`.
  std::vector<std::string> forgotten_streams;

  std::shared_ptr<const CsvHeader> csv;           // Set if the records are rows of a CSV file.
  BatchPtr rows;                                  // Set if the records are already decoded: one row for each.
  const iceberg::TableMetadata* table = nullptr;  // Set if `rows` come from an Iceberg table.
};

}  // namespace meltrun::ingest
