#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "ingest/decode/message_type.h"
#include "net/http.h"

namespace meltrun::ingest {

// The name that a message gives for its schema.
struct SchemaId {
  // Apicurio numbers each schema twice: by version (global) and by content. Only its headers say which is meant.
  enum class Kind { kUnspecified, kGlobal, kContent };

  std::string bytes;  // A big-endian number of 4 or 8 bytes, or a UUID.
  Kind kind = Kind::kUnspecified;

  std::string ToString() const;
  auto operator<=>(const SchemaId&) const = default;
};

// A client of a schema registry, through Confluent's API or Apicurio's own. It caches nothing. Threads may share it.
class Registry {
 public:
  struct Schema {
    enum class Language { kAvro, kProtobuf, kJson };

    Language language = Language::kAvro;
    std::vector<SchemaText> texts;  // In the order that CompileAvro and CompileProtobuf take.
  };

  Registry(std::string url, Properties properties, Clock& clock);

  // `subject` is like "orders-value", or empty if the topic is not known. The error is of kind kFailed only if the
  // record is to blame.
  Schema Fetch(const SchemaId& id, const std::string& subject);
  // Whether 0 is a schema's id. If it is not, four zero bytes are the start of an 8-byte id.
  bool HasIdZero();
  // Whether its address is one of Apicurio's.
  bool is_apicurio() const { return url_.contains("/apis/"); }

 private:
  Schema FetchFromConfluent(const SchemaId& id, const std::string& subject);
  net::Response GetWithoutSubject(const SchemaId& id, const std::string& url);
  void AddConfluentReferences(const Json& schema, std::vector<SchemaText>& texts, int depth);
  Schema FetchFromApicurio(const SchemaId& id, const std::string& subject);
  bool IsGlobalId(const std::string& api, const SchemaId& id, const std::string& subject);
  void AddApicurioReferences(const std::string& api, const std::string& path, std::vector<SchemaText>& texts,
                             int depth);

  net::Response Get(const std::string& url, Properties query = {});
  Json SchemaIn(const net::Response& response) const;
  Error NotFound() const;
  Error Failure(const net::Response& response) const;

  const std::string url_;
  const Properties properties_;
  Clock& clock_;
  net::HttpClient http_;
};

}  // namespace meltrun::ingest
