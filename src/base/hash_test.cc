#include "base/hash.h"

#include "testing/support.h"

namespace meltrun {
namespace {

TEST(RunningHash, AnyPiecesGiveTheHashOfTheWhole) {
  test::Dice dice(1);
  std::string whole;
  RunningHash running;
  for (int round = 0; round < 100; ++round) {
    std::string piece(dice.Below(int64_t{2} << dice.Below(13)), ' ');
    for (char& byte : piece) byte = static_cast<char>(dice.Below(256));
    running.Add(piece);
    ASSERT_EQ(running.value(), Hash64(whole += piece));
  }
}

}  // namespace
}  // namespace meltrun
