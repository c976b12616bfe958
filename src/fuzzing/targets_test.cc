#include "fuzzing/targets.h"

#include <gmock/gmock.h>

#include "storage/local_store.h"

namespace meltrun::fuzzing {
namespace {

// Or fuzzing would never get past the first check.
TEST(Fuzzing, EveryTargetTakesItsSeedsAndSurvivesDamageToThem) {
  test::Dice dice(test::FirstSeed());
  for (const Target& target : AllTargets()) {
    SCOPED_TRACE(target.name);
    for (const std::string& seed : target.seeds) {
      EXPECT_NO_THROW(target.read(seed)) << seed;
      for (int round = 0; round < test::SeedCount(50); ++round) {
        std::string damaged = seed;
        damaged[dice.Below(std::ssize(seed))] = static_cast<char>(dice.Below(256));
        EXPECT_NO_THROW(Takes([&] { target.read(damaged); }));
      }
    }
  }
}

// Each is named TARGET.WHAT.
TEST(Fuzzing, WhatOnceBrokeAParserNoLongerDoes) {
  const std::vector<Target> targets = AllTargets();
  storage::LocalStore store;
  const std::vector<storage::Listed> findings = store.List(storage::LocalLocation(MELTRUN_FINDINGS));
  EXPECT_THAT(findings, testing::Not(testing::IsEmpty()));
  for (const storage::Listed& finding : findings) {
    const auto target = std::ranges::find(targets, storage::LocalPath(finding.location).stem().native(), &Target::name);
    ASSERT_NE(target, targets.end()) << finding.location;
    EXPECT_NO_THROW(Takes([&] { target->read(std::string_view(*store.Read(finding.location))); })) << finding.location;
  }
}

}  // namespace
}  // namespace meltrun::fuzzing
