#include "cli/live_shop.h"

#include <fmt/format.h>

#include <cmath>
#include <fstream>

#include "base/clock.h"
#include "base/datetime.h"
#include "base/file.h"
#include "base/random.h"
#include "cli/shop.h"

namespace meltrun::cli {
namespace {

constexpr std::string_view kLiveConfig = R"toml(
[[pipeline]]
name      = "orders"
owner     = "checkout"
source    = "orders.jsonl"
table     = "demo.orders"
key       = ["id"]
schema    = "{0}"
freshness = "2s"
property  = {{ "{1}" = "true", "self-optimizing.min-plan-interval" = "20s" }}

[[pipeline]]
name         = "clicks"
owner        = "growth"
source       = "clicks.jsonl"
table        = "{2}"
schema       = "at timestamptz"
partition_by = "country"
sample       = {{ rate = 1, by = "visitor" }}
on_error     = "reject"
freshness    = "5s"
property     = {{ "{1}" = "true" }}
)toml";

std::string Click(std::mt19937_64& random) {
  constexpr std::array kPages = {"/", "/search", "/product", "/basket", "/checkout"};
  const uint64_t visitor = random() % 50'000;
  const bool is_garbled = random() % 5'000 == 0;
  return fmt::format(R"({{"visitor":{},"country":"{}","page":"{}","at":"{}"}})", visitor,
                     ShopSource::CountryOf(visitor), kPages[random() % kPages.size()],
                     is_garbled ? "yesterday" : FormatInstant(SystemClock().NowMs()));
}

}  // namespace

LiveShop::LiveShop(const std::filesystem::path& parent, int64_t events, const std::string& mark)
    : folder_(parent / ("meltrun-demo-" + RandomUuid())) {
  CreateFolders(folder_);
  std::ofstream(config_path()) << fmt::format(kLiveConfig, ShopSource::kSchema, mark, kClicksTable);
  thread_ = std::jthread([events, orders = std::ofstream(folder_ / "orders.jsonl"),
                          clicks = std::ofstream(folder_ / "clicks.jsonl")](const std::stop_token& stop) mutable {
    constexpr Millis kTick(250);
    constexpr int64_t kTicksMax = std::chrono::hours(2) / kTick;  // So that it cannot fill the disk.
    ShopSource shop(0);
    std::mt19937_64 random(RandomPositiveInt64());
    for (int64_t tick = 0; tick < kTicksMax && SleepUnlessStopped(stop, tick == 0 ? Millis(0) : kTick); ++tick) {
      const double trade = 1 + 0.4 * std::sin(static_cast<double>(tick) / 40);
      for (int64_t left = tick == 0 ? events : std::llround(50 * trade); left > 0; --left)
        orders << shop.NextEvent() << '\n';
      for (int64_t left = std::llround(120 * trade); left > 0; --left) clicks << Click(random) << '\n';
      orders.flush();
      clicks.flush();
    }
  });
}

LiveShop::~LiveShop() {
  thread_ = {};
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace meltrun::cli
