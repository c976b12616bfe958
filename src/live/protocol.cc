#include "live/protocol.h"

#include "base/signature.h"

namespace meltrun::live {
namespace {

constexpr const char* kAnswerHeader = "meltrun-answer";
// In the order of Request::Want and of Answer::Status.
constexpr auto kWantNames =
    std::to_array<std::string_view>({"nothing", "tail", "catch-up", "sync", "commit", "sync-and-commit", "load"});
constexpr auto kStatusNames = std::to_array<std::string_view>(
    {"gone", "foreign", "silent", "denied", "stopped", "starting", "busy", "expired", "not-live", "done"});

template <class Enum>
Enum EnumNamed(std::span<const std::string_view> names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw Error::Usage("the request is not one that this meltrun knows");
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

Properties Request::ToQuery() const {
  Properties query = {
      {"want", std::string(kWantNames.at(static_cast<size_t>(want)))}, {"proof", proof}, {"ticket", ticket}};
  if (table) query.insert({{"namespace", table->space}, {"table", table->table}});
  for (const auto& [name, number] : std::map<std::string, int64_t>{{"patience", patience.count()},
                                                                   {"cut", cut_id},
                                                                   {"after", after_cut_id},
                                                                   {"snapshot", snapshot_id},
                                                                   {"tail", tail_id},
                                                                   {"first", first},
                                                                   {"replaced", has_replaced},
                                                                   {"bytes", bytes_max}}) {
    if (number != 0) query[name] = std::to_string(number);
  }
  return query;
}

Request Request::FromQuery(const Properties& query) {
  constexpr int64_t kPatienceMsMax = 2'000;
  const auto number = [&](const char* name) { return ParseInteger(TextProperty(query, name, "0")); };
  Request request{.want = EnumNamed<Want>(kWantNames, TextProperty(query, "want")),
                  .proof = TextProperty(query, "proof"),
                  .patience = Millis(std::clamp<int64_t>(number("patience"), 0, kPatienceMsMax)),
                  .ticket = TextProperty(query, "ticket"),
                  .cut_id = number("cut"),
                  .after_cut_id = number("after"),
                  .snapshot_id = number("snapshot"),
                  .tail_id = number("tail"),
                  .first = std::max<int64_t>(0, number("first")),
                  .has_replaced = number("replaced") != 0,
                  .bytes_max = std::clamp<int64_t>(number("bytes"), 1, 64 * kMiB)};
  if (query.contains("table")) request.table = {TextProperty(query, "namespace"), query.at("table")};
  return request;
}

net::Reply Answer::ToReply() const {
  const Json header = {{"status", kStatusNames.at(static_cast<size_t>(status))},
                       {"proof", proof},
                       {"share", share},
                       {"cut", cut_id},
                       {"lag-ms", lag.count()}};
  return {.body = page ? page->Encode() : "",
          .type = "application/octet-stream",
          .headers = {{kAnswerHeader, JsonText(header)}}};
}

Answer Answer::FromResponse(net::HttpResponse response) try {
  if (response.status == 401 || response.status == 403) return {Status::kDenied};
  if (response.status == 404 || response.is_refused) return {Status::kGone};
  if (!response.ok()) return {};
  const Json header = ParseJson(TextProperty(response.headers, kAnswerHeader));
  Answer answer{EnumNamed<Status>(kStatusNames, header.at("status")), header.at("proof"), header.at("share"),
                header.at("cut"), Millis(header.at("lag-ms").get<int64_t>())};
  if (!response.body.empty())
    answer.page = table::TailPage::Decode(arrow::Buffer::FromString(std::move(response.body)));
  return answer;
} catch (const Error&) {
  return {};
} catch (const Json::exception&) {
  return {};
}

std::string ProofOf(const std::string& role, const std::string& writer_id, const std::string& table_uuid) {
  return Signature(table_uuid, role + ":" + writer_id);
}

}  // namespace meltrun::live
