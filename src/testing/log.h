#pragma once

#include "connectors/records/messages.h"
#include "connectors/records/record_feed.h"
#include "decode/schemas.h"
#include "pipeline/commit_loop.h"
#include "testing/support.h"

namespace meltrun::test {

// A Source like a Kafka topic. It reads two partitions that are held in memory, in blocks of random sizes.
class Log final : public ingest::Source {
 public:
  struct Message {
    std::string value;
    std::string kind;  // The value of the message's one header, "kind".
  };
  struct Topic {
    std::array<std::vector<Message>, 2> partitions;
    size_t name_padding = 0;  // Makes the streams' names longer, and so the stored positions.

    std::string StreamOf(int partition) const { return std::to_string(partition) + std::string(name_padding, '.'); }
  };

  // Consecutive messages of one partition.
  struct Fetched final : ingest::Messages {
    Json PositionAfter(size_t count) const override {
      return {{"offset", count < records.size() ? records[count].offset : end}};
    }
    int64_t ReachOf(const Json& position) const override { return OffsetIn(position); }
    std::string PlaceOf(size_t) const override { return "log"; }

    int64_t end = 0;  // The offset after the last message.
  };

  Log(const Topic& topic, Dice& dice) : topic_(topic), dice_(dice) {}

  void Open(ingest::RecordSink& sink) override {
    for (const int partition : {0, 1}) {
      next_.at(partition) = INT64_MAX;
      for (const Json& position : sink.Resume(topic_.StreamOf(partition), "log").wanted)
        next_.at(partition) = std::min(next_.at(partition), OffsetIn(position));
    }
  }

  std::shared_ptr<const ingest::Block> Next(Millis patience) override {
    before_fetch();
    if (await_more && has_read_all()) {
      await_more(patience);
      return nullptr;
    }
    const auto partition = static_cast<int>(dice_.Below(2));
    const std::vector<Message>& messages = topic_.partitions.at(partition);
    const auto block = std::make_shared<Fetched>();
    int64_t& next = next_.at(partition);
    for (int64_t left = dice_.Below(6); left > 0 && next < std::ssize(messages); --left, ++next) {
      const ingest::Header header{"kind", messages[next].kind};
      block->Add({messages[next].value, next, {}, {&header, 1}});
    }
    block->stream = topic_.StreamOf(partition);
    block->topic = "log";
    block->end = next;
    return block;
  }

  bool ended() const override { return !await_more && has_read_all(); }

  void Acknowledge(const table::Positions& least, bool) override {
    for (const int partition : {0, 1}) {
      const auto position = least.find(topic_.StreamOf(partition));
      if (position != least.end()) on_acknowledge(partition, OffsetIn(position->second));
    }
  }

  std::function<void()> before_fetch = [] {};
  // If this is set, the log never ends, and calls it to wait whenever it has read all that there is.
  std::function<void(Millis patience)> await_more;
  std::function<void(int partition, int64_t offset)> on_acknowledge = [](int, int64_t) {};

 private:
  static int64_t OffsetIn(const Json& position) { return position.is_null() ? 0 : position["offset"].get<int64_t>(); }
  bool has_read_all() const {
    return next_[0] == std::ssize(topic_.partitions[0]) && next_[1] == std::ssize(topic_.partitions[1]);
  }

  const Topic& topic_;
  Dice& dice_;
  std::array<int64_t, 2> next_{};  // The next offset to read in each partition.
};

// A route that appends records to `table`. `index` is its number among the pipeline's routes.
inline ingest::RecordRoute RouteTo(const std::string& table, Clock& clock, size_t index = 0) {
  return {{.table = ingest::TableTemplate::Parse(table)},
          index,
          {},
          {},
          {.write_mode = ingest::WriteMode::kAppend,
           .schemas = std::make_shared<ingest::Schemas>(ingest::Schemas::Options(), clock)}};
}

// Runs one attempt over `source`, to its end and without a driver. `store_state` goes into every commit.
inline void Ingest(const table::Environment& environment, const std::vector<ingest::RecordRoute>& routes,
                   std::shared_ptr<ingest::Source> source, const ingest::PipelineOptions& options,
                   const ingest::Destination::StoreState& store_state = nullptr) {
  ingest::DestinationSet destinations(environment, "test", {routes.begin(), routes.end()}, store_state);
  ingest::Report report;
  ingest::FeedContext context{environment, destinations, options, /*follows=*/false, report};
  ingest::RecordFeed feed(context, routes, std::move(source), {});
  RunFeed(feed, context);
}

}  // namespace meltrun::test
