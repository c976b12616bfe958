#pragma once

#include <string>
#include <vector>

#include "base/properties.h"

namespace meltrun::ingest {

// Which Kafka topics to read, and how to connect to their cluster.
struct KafkaAddress {
  std::string brokers;  // Like "host:9092,other:9092".
  std::vector<std::string> topics;
  std::string topic_pattern;  // A regular expression that selects more topics by their whole name. May be empty.
  Properties settings;        // The user's librdkafka settings, which may hold secrets.
  std::string client_id;

  // Whether a source that the user has given is a Kafka address.
  static bool Is(std::string_view source) { return source.starts_with("kafka://"); }
  // Parses "kafka://host:9092,other:9092/topic,topic". The client id is derived from `pipeline`. Throws a usage error
  // if the address, the pattern or a setting is not allowed.
  static KafkaAddress Parse(std::string_view source, const std::string& topic_pattern, Properties settings,
                            const std::string& pipeline);

  std::string ToString() const;
  // The consumer group, which by default is named like the client.
  std::string group() const { return TextProperty(settings, "group.id", client_id); }
  // Whether `topic` is listed or matches the pattern.
  bool Reads(const std::string& topic) const;
  // Returns all settings for a client. The user's `settings` override `defaults`, which override meltrun's general
  // ones.
  Properties SettingsOver(Properties defaults) const;
  // Like SettingsOver, for a client that joins no consumer group.
  Properties SettingsWithoutGroup(Properties defaults) const;
  // Whether both addresses list the same broker, which means that they are for the same cluster.
  bool SharesBrokerWith(const KafkaAddress& other) const;
};

}  // namespace meltrun::ingest
