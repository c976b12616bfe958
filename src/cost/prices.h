#pragma once

#include <array>
#include <string>

#include "base/meter.h"
#include "table/gc/footprint.h"

namespace meltrun::cost {

inline constexpr double kMonthMs = 730 * 3'600'000.0;

// A cost in US dollars, split by what it pays for.
struct Bill {
  double compute = 0;  // CPU and memory.
  double state = 0;    // Stored bytes, and requests for metadata, indexes and positions.
  double network = 0;  // Bytes received from brokers and databases.
  double sink = 0;     // All other requests to the store and the catalog.

  std::array<std::pair<const char*, double>, 4> dimensions() const {
    return {{{"compute", compute}, {"state", state}, {"network", network}, {"sink", sink}}};
  }
  double total() const { return compute + state + network + sink; }
  Bill operator+(const Bill& other) const {
    return {compute + other.compute, state + other.state, network + other.network, sink + other.sink};
  }
  Bill operator*(double times) const { return {compute * times, state * times, network * times, sink * times}; }
};

// Unit prices in US dollars, which kPriceNames explains. The defaults are list prices; `note` gives their source and
// date.
struct Prices {
  std::string note = "AWS list prices for us-east-1 in June 2025";
  double cpu_hour = 0.04048;
  double memory_gib_hour = 0.004445;
  double storage_gib_month = 0.023;
  double disk_gib_month = 0.08;
  double put_thousand = 0.005;
  double list_thousand = 0.005;
  double get_thousand = 0.0004;
  double catalog_thousand = 0;
  double network_gib = 0;
  double cross_zone_gib = 0.02;

  // Returns the cost of `usage`.
  Bill Of(const Usage& usage) const;
  // Returns the cost of storing `footprint` for a month.
  double PerMonth(const table::Footprint& footprint) const;
};

// The name and the description that users see for one member of Prices.
struct PriceName {
  const char* name;
  double Prices::* price;
  const char* meaning;
};

inline constexpr auto kPriceNames = std::to_array<PriceName>({
    {"cpu_hour", &Prices::cpu_hour, "A core at work for an hour (Fargate)"},
    {"memory_gib_hour", &Prices::memory_gib_hour, "A resident GiB for an hour (Fargate)"},
    {"storage_gib_month", &Prices::storage_gib_month, "A GiB in the store for a month (S3 Standard)"},
    {"disk_gib_month", &Prices::disk_gib_month, "A GiB of key indexes on local disk for a month (EBS gp3)"},
    {"put_thousand", &Prices::put_thousand, "1,000 PUT requests"},
    {"list_thousand", &Prices::list_thousand, "1,000 LIST requests"},
    {"get_thousand", &Prices::get_thousand, "1,000 GET requests"},
    {"catalog_thousand", &Prices::catalog_thousand, "1,000 requests to the catalog"},
    {"network_gib", &Prices::network_gib, "A GiB from brokers or a database, as through a NAT gateway"},
    {"cross_zone_gib", &Prices::cross_zone_gib, "On top of that, a GiB from another zone, both directions"},
});

}  // namespace meltrun::cost
