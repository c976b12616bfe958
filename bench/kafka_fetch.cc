// Usage: kafka_fetch BROKERS TOPIC PARTITIONS RECORDS ours|defaults
//
// Fetches and discards RECORDS records, with meltrun's consumer settings or with librdkafka's defaults. Prints the
// number of broker requests and bytes as JSON.
#include <fmt/format.h>

#include "base/machine.h"
#include "base/meter.h"
#include "base/units.h"
#include "connectors/kafka/kafka_source.h"

using namespace meltrun;
using namespace meltrun::ingest;

int main(int argc, char** argv) try {
  if (argc != 6) return 2;
  TuneAllocator();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const KafkaAddress address =
      KafkaAddress::Parse(fmt::format("kafka://{}/{}", arguments[0], arguments[1]), "", {}, "fetch");
  KafkaClient consumer(arguments[4] == "ours" ? ConsumerSettings({address}, AvailableMemoryBytes() / 2)
                                              : address.SettingsOver({{"group.id", "defaults"}}));
  Offsets starts;
  for (int number = 0; number < ParseInteger(arguments[2]); ++number) starts[{arguments[1], number}] = 0;
  rd_kafka_poll_set_consumer(consumer.get());
  consumer.Require("take its partitions", rd_kafka_assign(consumer.get(), ListOf(starts).get()));
  for (int64_t left = ParseInteger(arguments[3]); left > 0;) {
    for (const MessagePtr& message : consumer.Poll(Millis(1000)))
      left -= message->err == RD_KAFKA_RESP_ERR_NO_ERROR ? 1 : 0;
  }
  rd_kafka_consumer_close(consumer.get());
  fmt::print("{}\n", Json{{"broker_requests", ProcessUsage()[Counter::kBrokerRequests]},
                          {"broker_bytes", ProcessUsage()[Counter::kBrokerBytes]}}
                         .dump());
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
