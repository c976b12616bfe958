#pragma once

#include <mutex>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "base/once.h"
#include "net/http.h"

namespace meltrun::catalog {

// The HTTP side of an Iceberg REST catalog: its configuration, path prefix, authentication and retries. Safe for
// concurrent use.
class RestClient {
 public:
  // One request to the catalog.
  struct Call {
    std::string method;
    std::string path;  // Below the prefix, and escaped already.
    Properties query;
    Json body;
  };

  // Makes one attempt at a request, with the contract of HttpClient::Send.
  using Transport = std::function<net::HttpResponse(const net::HttpRequest&)>;

  // `properties` must include `uri`. Nothing is sent before the first use. A `transport` takes the network's place.
  RestClient(Properties properties, Clock& clock, Transport transport = nullptr)
      : given_(std::move(properties)), clock_(clock), transport_(std::move(transport)) {}

  // The server's defaults, overridden by the given properties, overridden by the server's overrides.
  const Properties& properties();
  // Whether the server has an endpoint like "POST /v1/{prefix}/tables/rename". A server that lists no endpoints is
  // assumed to have them all.
  bool Offers(const std::string& endpoint);
  // Sends a request, with retries. Once the server may have acted on it, only a GET is retried.
  net::HttpResponse Send(const Call& call);
  // The JSON object in a successful response. For any other response it throws the error that Failure makes.
  Json Require(std::string_view action, const net::HttpResponse& response, const char* hint = "") const;
  // The error for a failed attempt at `action`. `hint` is used unless the status suggests a better one.
  Error Failure(std::string_view action, const net::HttpResponse& response, const char* hint = "") const;

 private:
  Properties FetchProperties();
  // Authenticates and sends a request, and renews the token if it has expired.
  net::HttpResponse Exchange(const Properties& settings, net::HttpRequest request);
  net::HttpResponse WithRetries(const Properties& settings, const net::HttpRequest& request, bool is_repeatable);
  // The bearer token to send. `refused` is a token that the server has rejected, which must not be used again.
  std::string Token(const Properties& settings, const std::string& refused);

  const Properties given_;
  Clock& clock_;
  const Transport transport_;
  net::HttpClient http_;
  Once<Properties> properties_;
  Json endpoints_;  // Set when properties_ is.
  std::mutex token_mutex_;
  std::string token_;
  int64_t token_due_ms_ = 0;
};

}  // namespace meltrun::catalog
