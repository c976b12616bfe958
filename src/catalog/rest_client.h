#pragma once

#include <mutex>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "base/once.h"
#include "net/http.h"

namespace meltrun::catalog {

// Talks to an Iceberg REST catalog: its configuration, prefix, authentication and retries. Safe for concurrent use.
class RestClient {
 public:
  struct Call {
    std::string method;
    std::string path;  // Below the prefix, and escaped already.
    Properties query;
    Json body;
  };

  // `properties` has the `uri`. Nothing is sent before the first use.
  RestClient(Properties properties, Clock& clock) : given_(std::move(properties)), clock_(clock) {}

  // The given properties, between the server's defaults and its overrides.
  const Properties& properties();
  // An endpoint like "POST /v1/{prefix}/tables/rename". A server that lists none is taken to have it.
  bool Offers(const std::string& endpoint);
  // Only a GET is repeated once the server may have acted on it.
  net::Response Send(const Call& call);
  // The JSON of an answer. Throws Failure for any other than a success.
  Json Require(std::string_view action, const net::Response& response, const char* hint = "") const;
  // `hint` is for when the status suggests none.
  Error Failure(std::string_view action, const net::Response& response, const char* hint = "") const;

 private:
  Properties FetchProperties();
  net::Response Exchange(const Properties& settings, net::Request request);
  net::Response WithRetries(const Properties& settings, const net::Request& request, bool is_repeatable);
  std::string Token(const Properties& settings, const std::string& refused);

  const Properties given_;
  Clock& clock_;
  net::HttpClient http_;
  Once<Properties> properties_;
  Json endpoints_;  // Set with them.
  std::mutex token_mutex_;
  std::string token_;
  int64_t token_due_ms_ = 0;
};

}  // namespace meltrun::catalog
