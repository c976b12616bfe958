#pragma once

#include "ingest/decode/schemas.h"
#include "ingest/route.h"
#include "ingest/source/messages.h"
#include "testing/support.h"

namespace meltrun::test {

// Reads two partitions in memory, in blocks of random sizes.
class Log final : public ingest::Source {
 public:
  struct Message {
    std::string value;
    std::string kind;  // Its header of that name.
  };
  struct Topic {
    std::array<std::vector<Message>, 2> partitions;
    size_t name_padding = 0;

    std::string StreamOf(int partition) const { return std::to_string(partition) + std::string(name_padding, '.'); }
  };

  struct Fetched final : ingest::Messages {
    Json PositionAfter(size_t count) const override {
      return {{"offset", count < records.size() ? records[count].offset : end}};
    }
    int64_t ReachOf(const Json& position) const override { return OffsetIn(position); }
    std::string PlaceOf(size_t) const override { return "log"; }

    int64_t end = 0;
  };

  Log(const Topic& topic, Dice& dice) : topic_(topic), dice_(dice) {}

  void Open(ingest::Destinations& destinations) override {
    for (const int partition : {0, 1}) {
      next_.at(partition) = INT64_MAX;
      for (const Json& position : destinations.Resume(topic_.StreamOf(partition), "log").wanted)
        next_.at(partition) = std::min(next_.at(partition), OffsetIn(position));
    }
  }

  std::shared_ptr<const ingest::Block> Next(Millis) override {
    before_fetch();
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

  bool ended() const override {
    return next_[0] == std::ssize(topic_.partitions[0]) && next_[1] == std::ssize(topic_.partitions[1]);
  }

  void Acknowledge(const table::Positions& least, bool) override {
    for (const int partition : {0, 1}) {
      const auto position = least.find(topic_.StreamOf(partition));
      if (position != least.end()) on_acknowledge(partition, OffsetIn(position->second));
    }
  }

  std::function<void()> before_fetch = [] {};
  std::function<void(int partition, int64_t offset)> on_acknowledge = [](int, int64_t) {};

 private:
  static int64_t OffsetIn(const Json& position) { return position.is_null() ? 0 : position["offset"].get<int64_t>(); }

  const Topic& topic_;
  Dice& dice_;
  std::array<int64_t, 2> next_{};
};

// It appends.
inline ingest::Route RouteTo(const std::string& table, Clock& clock) {
  return {.table = ingest::TableTemplate::Parse(table),
          .decode = {.write_mode = ingest::WriteMode::kAppend,
                     .schemas = std::make_shared<ingest::Schemas>(ingest::Schemas::Options(), clock)}};
}

}  // namespace meltrun::test
