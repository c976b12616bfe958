#pragma once

#include <fmt/format.h>

#include "testing/log.h"

namespace meltrun::simulation {

// A topic of change events, and what each table must hold after any part of it.
class Model {
 public:
  using Rows = std::multiset<std::string>;
  using Offsets = std::array<int64_t, 2>;  // The next of each partition.

  // The first is keyed by id. The second is quiet: the rare events are appended to it.
  static std::array<catalog::TableName, 2> Tables() { return {{{"shop", "orders"}, {"shop", "rare"}}}; }
  static std::string RowOf(int64_t id, int64_t value, std::string_view note) {
    return fmt::format("{}={}:{}", id, value, note);
  }

  void Extend(test::Dice& dice) {
    const int64_t id = dice.Below(16);
    const auto partition = static_cast<int>(id % 2);
    const auto old = latest_.find(id);
    Event event{id, dice.Below(30), fmt::format("note{}", ++count_)};
    Json message = {
        {"op", "u"}, {"before", nullptr}, {"after", {{"id", id}, {"value", event.value}, {"note", event.note}}}};
    if (old == latest_.end() || dice.Below(2) == 0) {
      event.is_rare = dice.Below(8) == 0;
    } else if (dice.Below(2) == 0) {
      event.note = old->second.note;
      message["after"]["note"] = "__debezium_unavailable_value";
    } else {
      event.deletes = true;
      message = {{"op", "d"}, {"before", {{"id", id}}}, {"after", nullptr}};
    }
    event.deletes ? void(latest_.erase(id)) : void(latest_[id] = event);
    events_.at(partition).push_back(event);
    topic.partitions.at(partition).push_back({message.dump(), event.is_rare ? "rare" : "usual"});
  }

  Offsets end() const { return {std::ssize(events_[0]), std::ssize(events_[1])}; }

  Rows RowsAt(const catalog::TableName& table, const Offsets& offsets) const {
    std::multimap<int64_t, std::string> rows;
    for (const auto& [events, count] : std::views::zip(events_, offsets)) {
      for (const Event& event : events | std::views::take(count)) {
        if (table == Tables()[0]) rows.erase(event.id);
        if (table == Tables()[0] ? !event.deletes : event.is_rare)
          rows.emplace(event.id, RowOf(event.id, event.value, event.note));
      }
    }
    return {std::from_range, rows | std::views::values};
  }

  test::Log::Topic topic;

 private:
  struct Event {
    int64_t id = 0;
    int64_t value = 0;
    std::string note;
    bool deletes = false;
    bool is_rare = false;
  };

  std::array<std::vector<Event>, 2> events_;
  std::map<int64_t, Event> latest_;
  int64_t count_ = 0;
};

}  // namespace meltrun::simulation
