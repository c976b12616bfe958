#pragma once

#include <string>
#include <vector>

#include "base/properties.h"

namespace meltrun::ingest {

// Which topics to read, and how to reach them.
struct KafkaAddress {
  std::string brokers;
  std::vector<std::string> topics;
  std::string topic_pattern;  // For more topics: a regular expression for the whole name.
  Properties settings;        // librdkafka's, which may hold secrets.
  std::string client_id;

  static bool Is(std::string_view source) { return source.starts_with("kafka://"); }
  // "kafka://host:9092,other:9092/topic,topic". Throws a usage error.
  static KafkaAddress Parse(std::string_view source, const std::string& topic_pattern, Properties settings,
                            const std::string& pipeline);

  std::string ToString() const;
  std::string group() const { return TextProperty(settings, "group.id", client_id); }
  bool Reads(const std::string& topic) const;
  // `settings` over meltrun's own.
  Properties SettingsOver(Properties defaults) const;
  // The same for a client that joins no consumer group.
  Properties SettingsWithoutGroup(Properties defaults) const;
  // Whether both name a broker alike, which the addresses of two clusters never do at the same time.
  bool SharesBrokerWith(const KafkaAddress& other) const;
};

}  // namespace meltrun::ingest
