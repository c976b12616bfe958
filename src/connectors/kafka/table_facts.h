#pragma once

#include <functional>
#include <map>
#include <span>

#include "connectors/kafka/address.h"
#include "connectors/records/source.h"

namespace meltrun::ingest {

// Whether the records of a topic change rows by key, so that their order and their tombstones matter.
enum class Keyed { kNo, kPerhaps, kYes };

// What a Kafka source needs to know about its pipeline's routes and tables, beside their positions.
struct TableFacts {
  std::string pipeline;
  bool has_start = false;  // Whether the user has given --start-from.
  // The address of each pipeline that has written the tables, by its name.
  std::map<std::string, KafkaAddress> readers;
  // The oldest of the tables' last commit times. It stands in for a missing PartitionPosition::as_of_ms.
  int64_t committed_ms = 0;
  std::function<Keyed(const std::string& topic)> keyed = [](const std::string&) { return Keyed::kPerhaps; };

  // Returns whether some route to a keyed table chooses by headers, and `headers` has none of those. The function is
  // null if no route chooses by headers.
  std::function<bool(const std::string& topic, std::span<const Header> headers)> lacks_headers;
  bool stores_headers = false;  // Whether some table is raw, and so stores the headers of each message.
};

}  // namespace meltrun::ingest
