#pragma once

#include <functional>
#include <map>
#include <span>

#include "ingest/kafka/address.h"
#include "ingest/source/source.h"

namespace meltrun::ingest {

// Whether the records of a topic change rows by key, so that their order and their tombstones matter.
enum class Keyed { kNo, kPerhaps, kYes };

// What a Kafka source needs to know about its pipeline's routes and tables, beside their positions.
struct TableFacts {
  std::string pipeline;
  bool has_start = false;                       // Whether the user has said where to start.
  std::map<std::string, KafkaAddress> readers;  // The pipelines that have written the tables, by name.
  int64_t committed_ms = 0;                     // When they last did, for a position that has no time of its own.
  std::function<Keyed(const std::string& topic)> keyed = [](const std::string&) { return Keyed::kPerhaps; };

  // Whether a route to a keyed table chooses by headers that are all absent. Null if no route chooses by headers.
  std::function<bool(const std::string& topic, std::span<const Header> headers)> lacks_headers;
  bool stores_headers = false;
};

}  // namespace meltrun::ingest
