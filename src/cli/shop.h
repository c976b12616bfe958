#pragma once

#include <map>
#include <random>
#include <vector>

#include "connectors/records/source.h"

namespace meltrun::cli {

// The demo's source: the orders of an invented shop, as Debezium would send them. It starts with a truncate, so every
// run leaves the same table.
class ShopSource final : public ingest::Source {
 public:
  // The value of --schema for its events.
  static constexpr const char* kSchema = "id long, total decimal(10,2), placed_at timestamptz millis";

  explicit ShopSource(int64_t events) : events_left_(events) {}

  void Open(ingest::RecordSink& sink) override;
  std::shared_ptr<const ingest::Block> Next(Millis patience) override;
  bool ended() const override { return events_left_ == 0; }

  // The country that the shop gives to a customer.
  static const char* CountryOf(uint64_t customer);
  // Changes one order at random, and returns that change as a JSON event.
  std::string NextEvent();

  // The shop's own books, to check the table against. By status: how many orders the shop itself has now, and their
  // total in cents.
  std::map<std::string, std::pair<int64_t, int64_t>> Ledger() const;

 private:
  struct Order {
    int64_t id;
    uint64_t customer;
    uint64_t cents;
    size_t status = 0;
  };

  static std::string ToJson(const Order& order);

  int64_t events_left_;
  int64_t events_made_ = 0;
  int64_t last_id_ = 0;
  std::vector<Order> orders_;
  std::mt19937_64 random_{2024};  // NOLINT(bugprone-random-generator-seed): the same shop on every run.
};

}  // namespace meltrun::cli
