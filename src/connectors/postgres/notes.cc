#include "connectors/postgres/notes.h"

namespace meltrun::ingest::postgres {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(MirrorNotes, numbers_as_text, key_ends, omits_children, restricted,
                                                filter, rules, source_row, columns_from, trusted_from)

std::optional<MirrorNotes> MirrorNotes::In(const Properties& properties) {
  if (!properties.contains(kDefinitionProperty)) return std::nullopt;
  return At(kDefinitionProperty,
            [&] { return OptionalMember<MirrorNotes>(VersionedProperty(properties, kDefinitionProperty), "mirror"); });
}

iceberg::Type SourceRowOf(const Properties& properties, const iceberg::Type& stored) {
  if (!properties.contains(kDefinitionProperty) || !properties.at(kDefinitionProperty).contains(R"("source_row":{)"))
    return stored;
  const Json row = MirrorNotes::In(properties).value_or(MirrorNotes()).source_row;
  return row.is_null() ? stored : iceberg::TypeFromJson(row);
}

void MirrorNotes::Store(Properties& properties) const {
  Json json = ParseJson(properties.at(kDefinitionProperty));
  json["mirror"] = *this;
  properties[kDefinitionProperty] = json.dump();
}

}  // namespace meltrun::ingest::postgres
