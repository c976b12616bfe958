#include "connectors/kafka/cross_zone_counter.h"

#include <gmock/gmock.h>

#include <random>

namespace meltrun::ingest {
namespace {

TEST(CrossZoneCounter, CountWhatCameFromOutsideTheOwnZoneOrElseTheLikeliest) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    const Racks racks = {{0, "a"}, {1, "a"}, {2, "b"}, {3, "c"}};
    CrossZoneCounter named("b");
    CrossZoneCounter unnamed("");
    named.Learn(racks);
    unnamed.Learn(racks);
    std::map<std::string, int64_t> from;
    std::pair<int64_t, int64_t> counted;
    for (int i = 0; i < 30; ++i) {
      const auto broker = static_cast<int>(random() % 5);  // The last has no rack.
      const auto bytes = static_cast<int64_t>(random() % 1000);
      if (racks.contains(broker)) from[racks.at(broker)] += bytes;
      counted.first += named.Receive(broker, bytes);
      counted.second += unnamed.Receive(broker, bytes);
    }
    const int64_t all = from["a"] + from["b"] + from["c"];
    EXPECT_EQ(counted, std::pair(all - from["b"], all - std::max({from["a"], from["b"], from["c"]}))) << seed;
  }
}

}  // namespace
}  // namespace meltrun::ingest
