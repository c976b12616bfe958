#pragma once

#include "connectors/records/record_connector.h"
#include "simulation/model.h"

namespace meltrun::simulation {

// The connector of a simulated topic. Like Kafka's, it lets several processes read at once.
class TopicConnector final : public ingest::RecordConnector {
 public:
  TopicConnector(std::vector<ingest::RecordRoute> routes, const test::Log::Topic& topic, test::Dice& dice,
                 SourceHooks hooks)
      : RecordConnector(std::move(routes)), topic_(topic), dice_(dice), hooks_(std::move(hooks)) {}

  bool allows_several_processes() const override { return true; }
  std::string address() const override { return "a simulated topic"; }
  // The simulation replays no rejects.
  bool Reads(const ingest::StreamLabel& /*stream*/) const override { return false; }
  std::shared_ptr<ingest::Source> NewRereadingSource(const table::Environment& /*environment*/,
                                                     const table::Positions& /*positions*/,
                                                     int64_t /*from_ms*/) const override {
    return std::make_shared<test::Log>(topic_, dice_);
  }

 private:
  std::shared_ptr<ingest::Source> NewSource(ingest::FeedContext& context) override {
    hooks_.on_open(context);
    const auto log = std::make_shared<test::Log>(topic_, dice_);
    log->before_fetch = hooks_.before_fetch;
    log->on_acknowledge = hooks_.on_acknowledge;
    if (context.follows) log->await_more = hooks_.await_more;
    return log;
  }

  const test::Log::Topic& topic_;
  test::Dice& dice_;
  const SourceHooks hooks_;
};

// A topic of change events in two partitions. The table shop.orders takes all events, by the key id. The table
// shop.rare is quiet: only the events that are marked as rare are appended to it.
class TopicModel final : public Model {
 public:
  // Positions with a long padding are stored in manifest lists, and not in snapshot summaries.
  explicit TopicModel(test::Dice& dice) : dice_(dice), topic_{.name_padding = dice.Among<size_t>({0, 0, 0, 2500})} {}

  std::vector<catalog::TableName> tables() const override { return {{"shop", "orders"}, {"shop", "rare"}}; }
  bool is_mirrored() const override { return false; }
  std::string StreamOf(int stream) const override { return topic_.StreamOf(stream); }
  Offsets end() const override { return {std::ssize(events_[0]), std::ssize(events_[1])}; }

  Rows RowsAt(const catalog::TableName& table, const Offsets& offsets) const override {
    const bool is_keyed = table == tables()[0];
    std::multimap<int64_t, std::string> rows;
    for (const auto& [events, count] : std::views::zip(events_, offsets)) {
      for (const Event& event : events | std::views::take(count)) {
        if (is_keyed) rows.erase(event.id);
        if (is_keyed ? !event.deletes : event.is_rare) rows.emplace(event.id, RowOf(event.id, event.value, event.note));
      }
    }
    return {std::from_range, rows | std::views::values};
  }

  int64_t Extend() override {
    const int64_t id = dice_.Below(16);
    const auto partition = static_cast<int>(id % 2);
    const auto old = latest_.find(id);
    Event event{id, dice_.Below(30), fmt::format("note{}", ++count_)};
    Json message = {
        {"op", "u"}, {"before", nullptr}, {"after", {{"id", id}, {"value", event.value}, {"note", event.note}}}};
    if (old == latest_.end() || dice_.Below(2) == 0) {
      event.is_rare = dice_.Below(8) == 0;
    } else if (dice_.Below(2) == 0) {
      event.note = old->second.note;
      message["after"]["note"] = "__debezium_unavailable_value";
    } else {
      event.deletes = true;
      message = {{"op", "d"}, {"before", {{"id", id}}}, {"after", nullptr}};
    }
    latest_[id] = event;
    if (event.deletes) latest_.erase(id);
    events_.at(partition).push_back(event);
    topic_.partitions.at(partition).push_back({message.dump(), event.is_rare ? "rare" : "usual"});
    return 1;
  }

  void Connect(ingest::PipelineDefinition& pipeline, std::vector<ingest::RecordRoute> routes,
               SourceHooks hooks) override {
    routes[0].decode.write_mode = ingest::WriteMode::kUpsert;
    routes[0].decode.key = {"id"};
    routes[1].headers = {{"kind", "rare"}};
    pipeline.routes.assign(routes.begin(), routes.end());
    pipeline.connector = std::make_shared<TopicConnector>(std::move(routes), topic_, dice_, std::move(hooks));
  }

 private:
  struct Event {
    int64_t id = 0;
    int64_t value = 0;
    std::string note;
    bool deletes = false;
    bool is_rare = false;
  };

  test::Dice& dice_;
  test::Log::Topic topic_;
  std::array<std::vector<Event>, 2> events_;  // What each message of each partition means.
  std::map<int64_t, Event> latest_;           // The last event of each id that has a row.
  int64_t count_ = 0;
};

}  // namespace meltrun::simulation
