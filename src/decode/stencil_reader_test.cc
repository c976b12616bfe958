#include "decode/stencil_reader.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "decode/json_reader.h"
#include "decode/layout_resolver.h"
#include "decode/schemas.h"
#include "testing/support.h"

namespace meltrun::ingest {
namespace {

class JsonLines final : public Block {
 public:
  explicit JsonLines(const std::vector<std::string>& lines, char padding = ' ') {
    for (const std::string& line : lines)
      records.push_back({{padded_.emplace_back(line + std::string(kRecordPadding, padding)).data(), line.size()}});
  }
  Json PositionAfter(size_t) const override { return {}; }
  int64_t ReachOf(const Json&) const override { return 0; }
  std::string PlaceOf(size_t) const override { return "line"; }

 private:
  std::deque<std::string> padded_;
};

// A tilde is before each scalar that may be changed.
constexpr const char* kRow =
    R"("id":~1,"n":~5,"small":~2,"real":~1.5,"single":~0.5,"text":~"a","flag":~true,"none":~null,"money":~1.25,)"
    R"("at":~1700000000000,"day":~"2024-01-02","said":~"b","inner":{"n":~3, "text" : ~"c" })";
constexpr const char* kDeclared =
    "small int, single float, money decimal(9,2), at timestamp millis, day date, said string";
constexpr const char* kSource = R"("source":{"lsn":~7,"list":[~1,~"x",{}],"table":~"t"})";

constexpr std::array kForms = {
    "{ROW}",
    R"({"before":null,"after":{ROW},SOURCE,"op":~"c"})",
    R"({"op":~"u","before":{ROW},"after":{ROW},SOURCE})",
    R"({"before":{ROW},"after":null,SOURCE,"op":~"d"})",
    R"({ROW,"__op":~"u","__deleted":~"false","__lsn":~5})",
    R"({"schema":null,"payload":{"before":null,"after":{ROW},SOURCE,"op":~"c"}})",
};

// Valid and invalid values to put in place of a scalar, delimited by spaces.
constexpr const char* kScalars =
    R"(null true false nul truex 0 -0 -0.0 1 -1 007 01.5 1. .5 - +1 1e3 1E-3 1e 1e999 1.5.5 0.1 12345678 123456789 )"
    R"(2147483648 1234567890123456 -123456789012345 9007199254740993 9223372036854775807 9223372036854775808 )"
    R"(-9223372036854775808 0.30000000000000004 1234567890.1234 0.0000000000001 3.5e38 "" "d" "c" "r" "t" "m" "x" )"
    R"("true" "\u0064" "\"" "\\" "\\\"" "\x" "\ud800" "é" "aaaaaaaaaaaaaaé" "é\né" "12" "NaN" "2024-01-02T03:04:05Z" )"
    R"("__debezium_unavailable_value" "a"b" {} [] [1] {"n":1})";

std::string Varied(std::string text, test::Dice& dice) {
  static const std::vector scalars(std::from_range, std::string_view(kScalars) | std::views::split(' '));
  const size_t start = text.find('~', dice.Below(static_cast<int64_t>(text.rfind('~'))));
  std::string scalar(std::from_range, scalars[dice.Below(std::ssize(scalars))]);
  if (dice.Below(4) == 0) {
    scalar = std::to_string(dice.AnyInteger());
    if (scalar.size() > 2 && dice.Below(2) == 0) scalar.insert(2 + dice.Below(std::ssize(scalar) - 2), ".");
  }
  text.replace(start, text.find_first_of(", ]}", start) - start, scalar);
  std::erase(text, '~');
  const size_t at = dice.Below(std::ssize(text));
  switch (dice.Below(12)) {
    case 0: text[at] = static_cast<char>(dice.Below(256)); break;
    case 1: text.erase(at, 1); break;
    case 2: text.resize(at); break;
    case 3: text.insert(at, 1, "\"\\ ,}\n\xc3"[dice.Below(7)]); break;
    default: break;
  }
  return text;
}

std::string Outcome(ChangeBuilder& changes, const Block& block, const std::function<void(std::string_view)>& read) try {
  for (const Record& record : block.records) {
    changes.StartRecord(record);
    read(record.value);
    changes.EndChange();
  }
  const table::ChangeBatch batch = changes.Finish(block.records.size()).changes;
  std::string text = test::TextOf(*batch.rows) + (batch.old_keys ? test::TextOf(*batch.old_keys) : "");
  for (const auto [old_key, row] : batch.steps) text += fmt::format(" {}>{}", old_key, row);
  for (const auto& [column, rows] : batch.unchanged) text += fmt::format(" {} unchanged in {}", column, rows.size());
  return text + (batch.truncates ? " truncates" : "");
} catch (const std::exception&) {
  return "refused";
}

TEST(StencilReader, ReadsWhatTheParserReadsAndRefusesWhatItRefuses) {
  SystemClock clock;
  test::Dice dice(1);
  for (const auto& [form, mode] :
       std::views::cartesian_product(kForms, std::array{WriteMode::kUpsert, WriteMode::kAppend})) {
    const std::string marked = absl::StrReplaceAll(form, {{"ROW", kRow}, {"SOURCE", kSource}});
    const std::string sample = absl::StrReplaceAll(marked, {{"~", ""}});
    const LayoutResolver resolver(
        {.write_mode = mode,
         .key = mode == WriteMode::kUpsert ? std::vector<std::string>{"id"} : std::vector<std::string>(),
         .declared = Columns::Declared(kDeclared),
         .schemas = std::make_shared<Schemas>(Schemas::Options(), clock)},
        {});
    const Layout layout = resolver.Resolve(resolver.Start(), JsonLines({sample}), 0);
    const int rounds = test::SeedCount(1500);
    int matched = 0;
    std::vector lines = {sample};
    for (int round = 0; round < rounds; ++round) {
      if (lines.size() > 6) lines = {sample};
      lines.push_back(Varied(marked, dice));
      const JsonLines block(lines, " 1\"e"[round % 4]);
      ChangeBuilder parsed(layout, block, 1);
      ChangeBuilder compared(layout, block, 1);
      StencilReader reader(compared);
      const std::string expected = Outcome(parsed, block, [&](auto record) { ReadJsonValue(record, parsed); });
      ASSERT_EQ(Outcome(compared, block, [&](auto record) { reader.Read(record); }), expected)
          << testing::PrintToString(lines);
      if (expected == "refused") lines.pop_back();
      matched += static_cast<int>(reader.matched());
    }
    EXPECT_GT(matched, rounds / 2) << sample;
  }
}

}  // namespace
}  // namespace meltrun::ingest
