#include "iceberg/view_metadata.h"

#include "testing/support.h"

namespace meltrun::iceberg {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

ViewVersion VersionWith(const std::map<std::string, std::string>& sql_by_dialect, int64_t timestamp_ms = 1) {
  ViewVersion version{.timestamp_ms = timestamp_ms};
  for (const auto& [dialect, sql] : sql_by_dialect) version.representations.push_back(SqlRepresentation(sql, dialect));
  return version;
}

ViewMetadata ViewWith(const std::vector<ViewVersion>& versions) {
  ViewMetadata view{.uuid = "u", .location = "/lake/v", .schemas = {{.row = test::RowOf("n long")}}};
  for (const ViewVersion& version : versions) SetCurrentVersion(view, AddVersion(view, version), 99);
  return view;
}

std::vector<std::pair<int64_t, int>> LogOf(const ViewMetadata& view) {
  std::vector<std::pair<int64_t, int>> log;
  for (const auto& [time_ms, id] : view.version_log) log.emplace_back(time_ms, id);
  return log;
}

TEST(ViewMetadata, AnEarlierDefinitionKeepsItsIdAndIsLoggedAgain) {
  const ViewMetadata view = ViewWith({VersionWith({{"duckdb", "a"}}, 1), VersionWith({{"duckdb", "b"}}, 2),
                                      VersionWith({{"duckdb", "a"}}, 3), VersionWith({{"duckdb", "a"}}, 4)});
  EXPECT_EQ(view.versions.size(), 2);
  EXPECT_THAT(LogOf(view), ElementsAre(std::pair(1, 1), std::pair(2, 2), std::pair(99, 1)));
}

TEST(ViewMetadata, ExpiryKeepsTheCurrentVersionAndLeavesNoGapInTheLog) {
  ViewMetadata view = ViewWith({VersionWith({{"duckdb", "a"}}), VersionWith({{"duckdb", "b"}}),
                                VersionWith({{"duckdb", "c"}}), VersionWith({{"duckdb", "a"}})});
  view.properties["version.history.num-entries"] = "2";
  ExpireVersions(view);
  EXPECT_THAT(std::vector(std::from_range, view.versions | std::views::transform(&ViewVersion::id)), ElementsAre(1, 3));
  EXPECT_THAT(LogOf(view), ElementsAre(std::pair(1, 3), std::pair(99, 1)));
}

TEST(ViewMetadata, DialectsIgnoreLetterCaseAndAreLostOnlyIfThatIsAllowed) {
  const ViewMetadata base = ViewWith({VersionWith({{"DuckDB", "a"}, {"Spark", "a"}})});
  ViewMetadata next = ViewWith({VersionWith({{"duckdb", "b"}})});
  EXPECT_THAT(LostDialects(base, next), ElementsAre("spark"));
  EXPECT_THROW(AddVersion(next, VersionWith({{"Spark", "a"}, {"spark", "b"}})), Error);
  next.properties[kDropDialectProperty] = "true";
  EXPECT_THAT(LostDialects(base, next), IsEmpty());
}

TEST(ViewMetadata, UnknownMembersAndRepresentationsAreWrittenBack) {
  Json json = ToJson(ViewWith({VersionWith({{"duckdb", "a"}})}));
  json["versions"][0]["representations"].push_back({{"type", "plan"}, {"plan", 7}});
  json["versions"][0]["default-catalog"] = "lake";
  json["later"] = true;
  EXPECT_EQ(ToJson(ParseViewMetadata(json.dump())), json);
}

TEST(ViewMetadata, ALaterFormatOrAMissingVersionIsRefused) {
  for (const char* member : {"format-version", "current-version-id"}) {
    Json json = ToJson(ViewWith({VersionWith({{"duckdb", "a"}})}));
    json[member] = 2;
    EXPECT_THROW(ViewMetadataFromJson(json), Error) << member;
  }
}

}  // namespace
}  // namespace meltrun::iceberg
