#include "cli/shop.h"

#include "connectors/records/messages.h"

namespace meltrun::cli {
namespace {

constexpr std::array kStatuses = {"placed", "paid", "shipped", "delivered"};
constexpr std::array kCountries = {"BR", "CA", "DE", "FR", "IN", "JP", "NG", "US"};
constexpr const char* kShopStream = "demo:orders";
constexpr int64_t kOpeningMs = 1'704'067'200'000;  // 2024-01-01.

struct Events final : ingest::Messages {
  Json PositionAfter(size_t count) const override { return {{"offset", first + count}}; }
  int64_t ReachOf(const Json&) const override { return 0; }
  std::string PlaceOf(size_t record) const override { return fmt::format("event {}", first + record + 1); }

  size_t first = 0;
};

std::string Envelope(char operation, std::string_view before, std::string_view after) {
  return fmt::format(R"({{"before":{},"after":{},"source":{{"connector":"postgresql","table":"orders"}},"op":"{}"}})",
                     before, after, operation);
}

}  // namespace

const char* ShopSource::CountryOf(uint64_t customer) { return kCountries[customer % kCountries.size()]; }

std::string ShopSource::ToJson(const Order& order) {
  return fmt::format(R"({{"id":{},"customer_id":{},"country":"{}","status":"{}","total":{}.{:02},"placed_at":{}}})",
                     order.id, order.customer, CountryOf(order.customer), kStatuses[order.status], order.cents / 100,
                     order.cents % 100, kOpeningMs + order.id * 5'000);
}

std::string ShopSource::NextEvent() {
  if (events_made_++ == 0) return Envelope('t', "null", "null");
  const uint64_t roll = random_() % 100;
  if (roll < 50 || orders_.empty()) {
    orders_.push_back({++last_id_, random_() % 50'000, 500 + random_() % 20'000});
    return Envelope('c', "null", ToJson(orders_.back()));
  }
  Order& order = orders_[random_() % orders_.size()];
  const std::string before = ToJson(order);
  if (roll < 95) {
    order.status = std::min(order.status + 1, kStatuses.size() - 1);
    return Envelope('u', before, ToJson(order));
  }
  order = orders_.back();
  orders_.pop_back();
  return Envelope('d', before, "null");
}

void ShopSource::Open(ingest::RecordSink& sink) { sink.Resume(kShopStream, ""); }

std::shared_ptr<const ingest::Block> ShopSource::Next(Millis /*patience*/) {
  auto block = std::make_shared<Events>();
  block->stream = kShopStream;
  block->first = events_made_;
  for (; events_left_ > 0 && block->records.size() < 4000; --events_left_)
    block->Add({NextEvent(), static_cast<int64_t>(block->first + block->records.size())});
  return block->records.empty() ? nullptr : block;
}

std::map<std::string, std::pair<int64_t, int64_t>> ShopSource::Ledger() const {
  std::map<std::string, std::pair<int64_t, int64_t>> ledger;
  for (const Order& order : orders_) {
    auto& [count, cents] = ledger[kStatuses[order.status]];
    ++count;
    cents += static_cast<int64_t>(order.cents);
  }
  return ledger;
}

}  // namespace meltrun::cli
