#include "ingest/postgres/notes.h"

#include "base/error.h"

namespace meltrun::ingest::postgres {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MirrorNotes, numbers_as_text, key_ends, omits_children, restricted)

std::optional<MirrorNotes> MirrorNotes::In(const Properties& properties) {
  if (!properties.contains(kShapeProperty)) return std::nullopt;
  return At(kShapeProperty, [&]() -> std::optional<MirrorNotes> {
    const Json json = VersionedProperty(properties, kShapeProperty);
    if (!json.contains("mirror")) return std::nullopt;
    return json.at("mirror").get<MirrorNotes>();
  });
}

void MirrorNotes::Store(Properties& properties) const {
  Json json = ParseJson(properties.at(kShapeProperty));
  json["mirror"] = *this;
  properties[kShapeProperty] = json.dump();
}

}  // namespace meltrun::ingest::postgres
