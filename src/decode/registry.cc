#include "decode/registry.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "base/bytes.h"

namespace meltrun::ingest {
namespace {

constexpr int kHttpNotFound = 404;
constexpr int kReferenceDepthMax = 50;

// Parses a response's body. The result is_discarded() if the body is not JSON.
Json BodyOf(const net::HttpResponse& response) {
  return Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
}

// Guesses the language of a schema from its text, which is all that Apicurio sends.
SchemaRegistry::Schema::Language LanguageOf(const net::HttpResponse& response) {
  using enum SchemaRegistry::Schema::Language;
  const Json json = BodyOf(response);
  if (json.is_discarded()) return kProtobuf;
  const bool is_json_schema = json.is_object() && (json.contains("$schema") || json.contains("properties") ||
                                                   json.value("type", Json("object")) == "object");
  return is_json_schema && !json.contains("fields") ? kJson : kAvro;
}

}  // namespace

std::string SchemaId::ToString() const {
  if (bytes.size() == 4) return std::to_string(LoadBig<uint32_t>(bytes));
  return bytes.size() == 8 ? std::to_string(LoadBig<uint64_t>(bytes)) : FormatUuid(bytes);
}

SchemaRegistry::SchemaRegistry(std::string url, Properties properties, Clock& clock)
    : url_(url.ends_with('/') ? url.substr(0, url.size() - 1) : std::move(url)),
      properties_(std::move(properties)),
      clock_(clock) {}

SchemaRegistry::Schema SchemaRegistry::Fetch(const SchemaId& id, const std::string& subject) {
  const bool needs_apicurio = id.bytes.size() == 8 || (id.bytes.size() == 4 && url_.contains("/apis/registry/"));
  return needs_apicurio ? FetchFromApicurio(id, subject) : FetchFromConfluent(id, subject);
}

bool SchemaRegistry::HasIdZero() {
  if (is_apicurio()) return false;
  const net::HttpResponse response = Get(url_ + "/schemas/ids/0");
  if (response.is_transient()) throw Failure(response);
  return response.ok() && BodyOf(response).contains("schema");
}

// Each context of a registry counts its ids from 1, and the subject tells the registry which context is meant.
SchemaRegistry::Schema SchemaRegistry::FetchFromConfluent(const SchemaId& id, const std::string& subject) {
  const bool is_guid = id.bytes.size() != 4;
  const std::string url = fmt::format("{}/schemas/{}/{}", url_, is_guid ? "guids" : "ids", id.ToString());
  const bool has_subject = !is_guid && !subject.empty();
  net::HttpResponse response = has_subject ? Get(url, {{"subject", subject}}) : Get(url);
  // A producer may name its subjects after the record and not the topic.
  if (has_subject && response.status == kHttpNotFound) response = GetWithoutSubject(id, url);
  const Json found = SchemaIn(response);
  const std::string type = OptionalMember<std::string>(found, "schemaType").value_or("AVRO");
  if (type == "JSON") return {Schema::Language::kJson};
  Schema schema{type == "PROTOBUF" ? Schema::Language::kProtobuf : Schema::Language::kAvro};
  AddConfluentReferences(found, schema.texts, 0);
  schema.texts.push_back({"the schema", found.at("schema")});
  return schema;
}

// Looks an id up without a subject. Throws if the registry's contexts have different schemas under that id.
net::HttpResponse SchemaRegistry::GetWithoutSubject(const SchemaId& id, const std::string& url) {
  net::HttpResponse found = Get(url);
  if (!found.ok() || url_.contains("/contexts/")) return found;
  const net::HttpResponse listing = Get(url_ + "/contexts");
  if (listing.is_transient()) throw Failure(listing);
  const Json contexts = listing.ok() ? BodyOf(listing) : Json();
  for (const Json& context : contexts.is_array() ? contexts : Json::array()) {
    if (!context.is_string() || context == ".") continue;
    const std::string name = context;
    const net::HttpResponse other =
        Get(fmt::format("{}/contexts/{}/schemas/ids/{}", url_, net::Escaped(name), id.ToString()));
    if (other.status == kHttpNotFound) continue;
    if (SchemaIn(found).at("schema") != SchemaIn(other).at("schema")) {
      throw Error("the registry has this id in several contexts, and none of them has it under the topic's subject",
                  fmt::format("End --schema-registry in the producer's context, like /contexts/{}, or /contexts/:.: "
                              "for the default one.",
                              name),
                  ErrorKind::kUnsafe);
    }
  }
  return found;
}

void SchemaRegistry::AddConfluentReferences(const Json& schema, std::vector<SchemaText>& texts, int depth) {
  if (depth > kReferenceDepthMax) throw Error("its references go round in a circle");
  // A reference that names no context, like ":.eu:" in ":.eu:orders-value", is to the schema's own.
  std::string context;
  RE2::PartialMatch(OptionalMember<std::string>(schema, "subject").value_or(""), R"(^(:\.[^:]*:))", &context);
  for (const Json& reference : OptionalMember<Json>(schema, "references").value_or(Json::array())) {
    const std::string name = reference.at("name");
    if (std::ranges::contains(texts, name, &SchemaText::name)) continue;
    const std::string subject = reference.at("subject");
    const std::string url = fmt::format("{}/subjects/{}/versions/{}", url_,
                                        net::Escaped(subject.starts_with(":.") ? subject : context + subject),
                                        reference.at("version").dump());
    const Json other = SchemaIn(Get(url, {{"deleted", "true"}}));
    AddConfluentReferences(other, texts, depth + 1);
    texts.push_back({name, other.at("schema")});
  }
}

// Apicurio's copy of Confluent's API knows only content ids, so a global id has to be asked of its own API.
SchemaRegistry::Schema SchemaRegistry::FetchFromApicurio(const SchemaId& id, const std::string& subject) {
  const std::string root = url_.substr(0, url_.find("/apis/"));
  const std::vector<std::string> apis = url_.contains("/apis/registry/")
                                            ? std::vector{url_}
                                            : std::vector{root + "/apis/registry/v3", root + "/apis/registry/v2"};
  for (const std::string& api : apis) {
    const std::string path =
        fmt::format("ids/{}/{}", IsGlobalId(api, id, subject) ? "globalIds" : "contentIds", id.ToString());
    const net::HttpResponse response = Get(fmt::format("{}/{}", api, path));
    if (response.status == kHttpNotFound) continue;
    if (!response.ok()) throw Failure(response);
    Schema schema{LanguageOf(response)};
    if (schema.language == Schema::Language::kJson) return schema;
    AddApicurioReferences(api, path, schema.texts, 0);
    schema.texts.push_back({"the schema", response.body});
    return schema;
  }
  throw NotFound();
}

// By default, an 8-byte id is a global id and a 4-byte id is a content id. A producer can be configured the other way
// round, which shows if only the other reading gives a version of the topic's own artifact.
bool SchemaRegistry::IsGlobalId(const std::string& api, const SchemaId& id, const std::string& subject) {
  if (id.kind != SchemaId::Kind::kUnspecified) return id.kind == SchemaId::Kind::kGlobal;
  const bool by_default = id.bytes.size() == 8;
  if (subject.empty()) return by_default;
  const net::HttpResponse response =
      Get(fmt::format("{}/groups/default/artifacts/{}/versions", api, net::Escaped(subject)), {{"limit", "1000"}});
  if (response.is_transient()) throw Failure(response);
  const Json body = BodyOf(response);
  const Json versions = body.contains("versions") ? body["versions"] : Json::array();
  const auto is_listed_as = [&](const char* member) {
    return std::ranges::any_of(versions, [&](const Json& version) {
      return version.contains(member) && version[member].dump() == id.ToString();
    });
  };
  return is_listed_as("globalId") == is_listed_as("contentId") ? by_default : is_listed_as("globalId");
}

void SchemaRegistry::AddApicurioReferences(const std::string& api, const std::string& path,
                                           std::vector<SchemaText>& texts, int depth) {
  if (depth > kReferenceDepthMax) throw Error("its references go round in a circle");
  const net::HttpResponse listed = Get(fmt::format("{}/{}/references", api, path));
  if (listed.status == kHttpNotFound) return;  // Releases before 2.2 have no references.
  const Json references = BodyOf(listed);
  if (!listed.ok() || !references.is_array()) throw Failure(listed);
  for (const Json& reference : references) {
    const std::string name = reference.at("name");
    if (std::ranges::contains(texts, name, &SchemaText::name)) continue;
    const std::string version =
        fmt::format("groups/{}/artifacts/{}/versions/{}",
                    net::Escaped(OptionalMember<std::string>(reference, "groupId").value_or("default")),
                    net::Escaped(reference.at("artifactId").get<std::string>()),
                    net::Escaped(reference.at("version").get<std::string>()));
    const net::HttpResponse content = Get(fmt::format("{}/{}{}", api, version, api.ends_with("/v2") ? "" : "/content"));
    if (!content.ok()) throw Failure(content);
    AddApicurioReferences(api, version, texts, depth + 1);
    texts.push_back({name, content.body});
  }
}

net::HttpResponse SchemaRegistry::Get(const std::string& url, Properties query) {
  net::HttpRequest request{
      .url = url, .query = std::move(query), .trusted_file = TextProperty(properties_, "ssl.ca.location")};
  if (const std::string user = TextProperty(properties_, "basic.auth.user.info"); !user.empty())
    request.headers["Authorization"] = "Basic " + absl::Base64Escape(user);
  if (const std::string token = TextProperty(properties_, "bearer.auth.token"); !token.empty())
    request.headers["Authorization"] = "Bearer " + token;
  return net::WithRetries(clock_, IntegerProperty(properties_, "max.retries", 7), &net::HttpResponse::is_transient,
                          [&] { return http_.Send(request); });
}

// The body of an answer from Confluent's API. Throws unless it has a schema.
Json SchemaRegistry::SchemaIn(const net::HttpResponse& response) const {
  Json body = BodyOf(response);
  if (response.ok() && body.contains("schema")) return body;
  constexpr int kSchemaNotFound = 40403;
  if (body.is_object() && body.value("error_code", Json()) == kSchemaNotFound) throw NotFound();
  throw Failure(response);
}

Error SchemaRegistry::NotFound() const {
  return Error(fmt::format("the schema registry {} does not have it", net::Redacted(url_)),
               "Check that this is the registry which the topic's producers use.");
}

Error SchemaRegistry::Failure(const net::HttpResponse& response) const {
  const std::string registry = "the schema registry " + net::Redacted(url_);
  return Error(response.status == 0 ? fmt::format("no answer from {}: {}", registry, response.failure)
                                    : fmt::format("{} answered with status {}{}", registry, response.status,
                                                  response.ok() ? ", but with no schema" : ""),
               "Check --schema-registry, and --schema-registry-property basic.auth.user.info=USER:PASSWORD, "
               "bearer.auth.token or ssl.ca.location.",
               response.error_kind() == ErrorKind::kOutage ? ErrorKind::kOutage : ErrorKind::kUnsafe);
}

}  // namespace meltrun::ingest
