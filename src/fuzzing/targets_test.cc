#include "fuzzing/targets.h"

#include <gmock/gmock.h>

#include "storage/local_store.h"

namespace meltrun::fuzzing {
namespace {

// A target that refused its seeds would never be fuzzed past its first check.
TEST(Fuzzing, EveryTargetTakesItsSeedsAndSurvivesDamageToThem) {
  test::Dice dice(test::FirstSeed());
  for (const Target& target : AllTargets()) {
    SCOPED_TRACE(target.name);
    for (const std::string& seed : target.seeds) {
      EXPECT_NO_THROW(target.read(seed)) << seed;
      for (int round = 0; round < test::SeedCount(50); ++round) {
        std::string damaged = seed;
        damaged[dice.Below(std::ssize(seed))] = static_cast<char>(dice.Below(256));
        EXPECT_NO_THROW(Accepts([&] { target.read(damaged); }));
      }
    }
  }
}

// Each file in findings/ is named TARGET.DESCRIPTION.
TEST(Fuzzing, WhatOnceBrokeAParserNoLongerDoes) {
  const std::vector<Target> targets = AllTargets();
  storage::LocalStore store;
  const std::vector<storage::ObjectInfo> findings = store.List(storage::LocalLocation(MELTRUN_FINDINGS));
  EXPECT_THAT(findings, testing::Not(testing::IsEmpty()));
  for (const storage::ObjectInfo& finding : findings) {
    const auto target = std::ranges::find(targets, storage::LocalPath(finding.location).stem().native(), &Target::name);
    ASSERT_NE(target, targets.end()) << finding.location;
    EXPECT_NO_THROW(Accepts([&] { target->read(std::string_view(*store.Read(finding.location))); }))
        << finding.location;
  }
}

}  // namespace
}  // namespace meltrun::fuzzing
