#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "decode/message_type.h"
#include "net/http.h"

namespace meltrun::ingest {

// The id by which a message refers to its schema in a registry.
struct SchemaId {
  // Apicurio numbers each schema twice: by version (global) and by content. Only a message's headers can say which
  // number is meant.
  enum class Kind { kUnspecified, kGlobal, kContent };

  std::string bytes;  // A big-endian number of 4 or 8 bytes, or a UUID.
  Kind kind = Kind::kUnspecified;

  std::string ToString() const;
  auto operator<=>(const SchemaId&) const = default;
};

// A client of a schema registry, through Confluent's API or Apicurio's own. It caches nothing. Thread-safe.
class SchemaRegistry {
 public:
  struct Schema {
    enum class Language { kAvro, kProtobuf, kJson };

    Language language = Language::kAvro;
    std::vector<SchemaText> texts;  // In the order that CompileAvro and CompileProtobuf take.
  };

  SchemaRegistry(std::string url, Properties properties, Clock& clock);

  // Fetches a schema and all that it refers to. `subject` is like "orders-value", or empty if the topic is not known.
  // An error is of kind kFailed only if the record is to blame, as when the registry does not have the id.
  Schema Fetch(const SchemaId& id, const std::string& subject);
  // Whether the registry has a schema with the id 0. If not, four zero bytes in a message start an 8-byte id.
  bool HasIdZero();
  // Whether the registry's URL has the form of Apicurio's.
  bool is_apicurio() const { return url_.contains("/apis/"); }

 private:
  Schema FetchFromConfluent(const SchemaId& id, const std::string& subject);
  net::HttpResponse GetWithoutSubject(const SchemaId& id, const std::string& url);
  void AddConfluentReferences(const Json& schema, std::vector<SchemaText>& texts, int depth);
  Schema FetchFromApicurio(const SchemaId& id, const std::string& subject);
  bool IsGlobalId(const std::string& api, const SchemaId& id, const std::string& subject);
  void AddApicurioReferences(const std::string& api, const std::string& path, std::vector<SchemaText>& texts,
                             int depth);

  net::HttpResponse Get(const std::string& url, Properties query = {});
  Json SchemaIn(const net::HttpResponse& response) const;
  Error NotFound() const;
  Error Failure(const net::HttpResponse& response) const;

  const std::string url_;
  const Properties properties_;
  Clock& clock_;
  net::HttpClient http_;
};

}  // namespace meltrun::ingest
