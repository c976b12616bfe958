#include <fmt/format.h>

#include "base/error.h"
#include "base/units.h"
#include "service/rest/updates.h"
#include "service/rest/validation.h"

namespace meltrun::service {
namespace {

// A struct's own fields come before those within them, as clients expect.
void Renumber(iceberg::Type& type, std::map<int, int>& new_ids) {
  for (iceberg::Field& field : type.fields) field.id = new_ids.emplace(field.id, new_ids.size() + 1).first->second;
  for (iceberg::Field& field : type.fields) Renumber(field.type, new_ids);
}

Json RenumberedFields(const Json& request, const char* member, const std::map<int, int>& new_ids) {
  const Json* given = FindMember(request, member);
  Json fields = given ? given->at("fields") : Json::array();
  for (Json& field : fields) {
    const int source_id = field.at("source-id");
    if (!new_ids.contains(source_id))
      throw Error::Usage(fmt::format("{} uses the unknown field {}", member, source_id));
    field["source-id"] = new_ids.at(source_id);
    field.erase("field-id");
  }
  return {{"fields", fields}};
}

}  // namespace

Json UpdatesToCreate(const Json& request, const std::string& location) {
  Json properties = OptionalMember<Json>(request, "properties").value_or(Json::object());
  const int64_t format_version = ParseInteger(properties.value("format-version", "2"));
  properties.erase("format-version");
  properties.emplace("write.parquet.compression-codec", "zstd");

  iceberg::Schema schema = iceberg::SchemaFromJson(request.at("schema"));
  RequireValid(schema, /*format_version=*/3);
  std::map<int, int> new_ids;
  Renumber(schema.row, new_ids);
  for (int& id : schema.identifier_ids) id = new_ids.at(id);
  return {{{"action", "upgrade-format-version"}, {"format-version", format_version}},
          {{"action", "set-location"}, {"location", location}},
          {{"action", "set-properties"}, {"updates", properties}},
          {{"action", "add-schema"}, {"schema", ToJson(schema)}},
          {{"action", "add-spec"}, {"spec", RenumberedFields(request, "partition-spec", new_ids)}},
          {{"action", "add-sort-order"}, {"sort-order", RenumberedFields(request, "write-order", new_ids)}},
          {{"action", "set-default-sort-order"}, {"sort-order-id", -1}}};
}

Json UpdatesToCreateView(const Json& request, const std::string& location) {
  Json version = request.at("view-version");
  version.update({{"version-id", 1}, {"schema-id", -1}});
  return {
      {{"action", "set-location"}, {"location", location}},
      {{"action", "set-properties"}, {"updates", OptionalMember<Json>(request, "properties").value_or(Json::object())}},
      {{"action", "add-schema"}, {"schema", request.at("schema")}},
      {{"action", "add-view-version"}, {"view-version", version}},
      {{"action", "set-current-view-version"}, {"view-version-id", -1}}};
}

}  // namespace meltrun::service
