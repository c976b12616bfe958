#include "connectors/records/record_route.h"

#include <fnmatch.h>

#include "decode/schemas.h"

namespace meltrun::ingest {

bool RecordRoute::reads_headers() const {
  return !headers.empty() || rejects || decode.format == InputFormat::kRaw || decode.schemas->has_source();
}

bool RecordRoute::TakesTopic(const std::string& topic) const {
  return topics.empty() || std::ranges::any_of(topics, [&](const std::string& one) {
           return fnmatch(one.c_str(), topic.c_str(), 0) == 0;
         });
}

bool RecordRoute::TakesHeaders(std::span<const Header> present) const {
  return std::ranges::all_of(headers, [&](const auto& wanted) {
    const auto found = std::ranges::find_last(present, std::string_view(wanted.first), &Header::name);
    return !found.empty() && found.front().value == wanted.second;
  });
}

}  // namespace meltrun::ingest
