#include "connectors/kafka/address.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

namespace meltrun::ingest {

KafkaAddress KafkaAddress::Parse(std::string_view source, const std::string& topic_pattern, Properties settings,
                                 const std::string& pipeline) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(absl::StripPrefix(source, "kafka://"), absl::MaxSplits('/', 1));
  KafkaAddress address{parts.first, absl::StrSplit(parts.second, ',', absl::SkipEmpty()), topic_pattern,
                       std::move(settings), "meltrun-" + pipeline};
  RE2::GlobalReplace(&address.client_id, R"([^\w.-])", "_");
  // The address is not repeated, as it may hold a password.
  if (address.brokers.empty() || !RE2::FullMatch(parts.second, R"([\w.,-]*)") || source.contains('@') ||
      (address.topics.empty() && topic_pattern.empty())) {
    throw Error::Usage("the source is not an address of Kafka topics",
                       "Write it like kafka://host:9092/topic or kafka://host:9092/one,two, or give --topic-pattern. "
                       "Passwords and other settings go in --kafka NAME=VALUE.");
  }
  if (const RE2 pattern(topic_pattern, RE2::Quiet); !pattern.ok())
    throw Error::Usage("--topic-pattern is not a regular expression: " + pattern.error(),
                       R"(Write it like 'shop\..*'.)");
  for (const char* name : {"auto.offset.reset", "enable.auto.commit", "enable.partition.eof"}) {
    if (!address.settings.contains(name)) continue;
    throw Error::Usage(fmt::format("--kafka {} cannot be set, as the tables say where to read", name),
                       "Use --start-from and --on-gap.");
  }
  return address;
}

std::string KafkaAddress::ToString() const { return fmt::format("kafka://{}/{}", brokers, fmt::join(topics, ",")); }

bool KafkaAddress::Reads(const std::string& topic) const {
  if (std::ranges::contains(topics, topic)) return true;
  return !topic_pattern.empty() && !topic.starts_with("__") && RE2::FullMatch(topic, topic_pattern);
}

Properties KafkaAddress::SettingsOver(Properties defaults) const {
  defaults.insert({{"bootstrap.servers", brokers},
                   {"client.id", client_id},
                   {"enable.metrics.push", "false"},
                   {"socket.keepalive.enable", "true"},
                   {"reconnect.backoff.max.ms", "2000"}});
  return Overlaid(std::move(defaults), settings);
}

Properties KafkaAddress::SettingsWithoutGroup(Properties defaults) const {
  Properties all = SettingsOver(std::move(defaults));
  std::erase_if(all, [](const auto& setting) { return setting.first.starts_with("group."); });
  return all;
}

bool KafkaAddress::SharesBrokerWith(const KafkaAddress& other) const {
  const auto each_of = [](const std::string& list) -> std::vector<std::string> {
    return absl::StrSplit(absl::StrReplaceAll(list, {{"localhost", "127.0.0.1"}}), ',');
  };
  const std::vector<std::string> own = each_of(brokers);
  return std::ranges::any_of(each_of(other.brokers),
                             [&](const std::string& broker) { return std::ranges::contains(own, broker); });
}

}  // namespace meltrun::ingest
