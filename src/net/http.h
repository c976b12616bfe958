#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "net/aws.h"

namespace meltrun::net {

inline constexpr const char* kUserAgent = "meltrun";

// What is needed to sign a request with AWS Signature Version 4.
struct Signing {
  std::string service;
  std::string region;
  AwsKeys keys;
};

// An HTTP request for HttpClient to send.
struct HttpRequest {
  std::string method = "GET";
  std::string url;  // Without the query. The path must be percent-encoded already.
  Properties query;
  Properties headers;
  std::string_view body;
  std::optional<Signing> signing;
  std::string trusted_file;  // A file of CA certificates to use instead of the system's.
  std::string socket_path;   // If set, the request goes to this Unix socket and not to the URL's host.
  Millis timeout{};          // If not zero, the longest that the whole exchange may take.
};

// The server's response to a request, or the reason why there was none.
struct HttpResponse {
  int status = 0;      // 0 if no complete response arrived.
  Properties headers;  // By their names in lower case.
  std::string body;
  std::string failure;         // Why no response arrived, if `status` is 0.
  bool reached_server = true;  // False if the request is known not to have been sent.
  bool is_refused = false;     // Whether the machine was reached, and nothing listens at the address.
  bool is_permanent = false;   // No retry can help, as with a malformed URL or an untrusted certificate.

  bool ok() const { return status / 100 == 2; }
  // Whether the server certainly did not act on the request, so that even a non-idempotent request can be retried.
  bool was_turned_away() const { return !reached_server || status == 429; }
  // Whether the failure may be temporary. The server may still have acted on the request.
  bool is_transient() const {
    return status == 0 || status == 408 || status == 429 || (status >= 500 && status != 501);
  }
  ErrorKind error_kind() const { return is_transient() && !is_permanent ? ErrorKind::kOutage : ErrorKind::kFailed; }
};

// A blocking HTTP client that keeps connections open between requests. Thread-safe.
class HttpClient {
 public:
  // Makes one attempt, and reports a network failure in the response instead of throwing. It gives up on a server that
  // does not connect within 10 s, or is silent for 60 s.
  HttpResponse Send(const HttpRequest& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle TakeHandle();

  std::mutex mutex_;
  std::vector<Handle> idle_;
};

// Calls `attempt`, and retries up to `retries` times while `is_worth_repeating` holds for the response. It waits with
// exponential backoff and jitter, and honours Retry-After. Returns the last response.
HttpResponse WithRetries(Clock& clock, int64_t retries, bool (HttpResponse::*is_worth_repeating)() const,
                         const std::function<HttpResponse()>& attempt);

// libcurl and OpenSSL look for CA certificates under the path where they were first installed. If there are none, this
// points them at the system's. Call it before any other thread starts.
void FindTrustedCertificates();

// Percent-encodes all but letters, digits, "-._~" and the characters in `kept`.
std::string Escaped(std::string_view text, std::string_view kept = "");
std::string Unescaped(std::string_view text);
// Returns `query` as a percent-encoded query string, like "a=1&b=2".
std::string QueryText(const Properties& query);
// Returns "host:port", with an IPv6 address in brackets.
std::string Authority(const std::string& host, int port);
// Returns `url` without its user, password and query, which may hold secrets. Use it for URLs in messages.
std::string Redacted(std::string_view url);

}  // namespace meltrun::net
