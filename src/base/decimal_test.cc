#include "base/decimal.h"

#include "testing/support.h"

namespace meltrun {
namespace {

TEST(Decimal, IsHeldExactlyOrNotAtAll) {
  const std::vector<std::tuple<std::string, int, int, std::string>> cases = {
      {"-12.5", 4, 2, "-12.50"},
      {"1.25e3", 4, 0, "1250"},
      {"5E-2", 2, 2, "0.05"},
      {"-0.0", 1, 0, "0"},
      {"1.10", 2, 1, "1.1"},
      {"1.11", 2, 1, "none"},
      {"100", 4, 2, "none"},
      {"1e39", 38, 0, "none"},
      {"1e-50", 38, 0, "none"},
      {"", 9, 0, "none"},
      {".", 9, 0, "none"},
      {"1e", 9, 0, "none"},
      {"1.2.3", 9, 0, "none"},
      {"1,5", 9, 1, "none"},
      {std::string(39, '9'), 38, 0, "none"},
      {std::string(38, '9') + ".000", 38, 0, std::string(38, '9')}};
  for (const auto& [text, precision, scale, expected] : cases) {
    const auto unscaled =
        Decimal::Parse(text).and_then([&](const Decimal& number) { return number.As(precision, scale); });
    EXPECT_EQ(unscaled ? Decimal(*unscaled, scale).ToString() : "none", expected) << text;
  }
}

TEST(Decimal, SurvivesTextAndBytes) {
  test::Dice dice(1);
  for (int i = 0; i < 2000; ++i) {
    const Decimal number{Int128{dice.AnyInteger()} * dice.AnyInteger(), static_cast<int>(dice.Below(39))};
    EXPECT_EQ(Decimal::Parse(number.ToString()).value_or(Decimal()).As(38, number.scale), number.unscaled);
    EXPECT_EQ(FromTwosComplement(ToTwosComplement(number.unscaled)), number.unscaled);
  }
  EXPECT_EQ(ToTwosComplement(128), std::string("\0\x80", 2));
  EXPECT_EQ(ToTwosComplement(-128), "\x80");
  EXPECT_EQ(FromTwosComplement(std::string(17, '\1')), std::nullopt);
}

}  // namespace
}  // namespace meltrun
