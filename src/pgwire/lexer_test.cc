#include "pgwire/lexer.h"

#include <gmock/gmock.h>

#include "pgwire/sql_error.h"
#include "testing/support.h"

namespace meltrun::pgwire {
namespace {

std::vector<std::string> TokenValues(std::string_view sql) {
  std::vector<std::string> values;
  for (Lexer lexer(sql); !lexer.Peek().is_end();) values.push_back(lexer.Next().Value());
  return values;
}

TEST(Lexer, FollowsPostgresRulesForQuotesCommentsAndOperators) {
  EXPECT_THAT(TokenValues(R"(Ab "C""d" 'e\' E'\'\x41\101\u00e9\n' $t$ $$; $t$ /* /* */ ; */ 1.5e-3<-$1::x -- ;)"),
              testing::ElementsAre("ab", "C\"d", "e\\", "'AAé\n", " $$; ", "1.5e-3", "<", "-", "$1", "::", "x"));
  for (const char* open : {"'a", "\"a", "E'a\\'", "$a$ $b$", "/* /* */"})
    EXPECT_THROW(TokenValues(open), SqlError) << open;
}

TEST(Lexer, QuotedTextIsOneTokenWithThatValue) {
  constexpr std::string_view kCharacters = "'\"\\;$-/*E \n(";
  test::Dice dice(test::FirstSeed());
  for (int round = 0; round < test::SeedCount(500); ++round) {
    std::string text;
    for (int64_t length = dice.Below(8); length > 0; --length) text += kCharacters[dice.Below(kCharacters.size())];
    const std::string statement = QuotedString(text) + " " + QuotedName(text);
    EXPECT_THAT(TokenValues(statement), testing::ElementsAre(text, text));
    const std::string script = statement + "; more";
    EXPECT_EQ(Lexer(script).TakeUntil(";"), statement);
  }
}

}  // namespace
}  // namespace meltrun::pgwire
