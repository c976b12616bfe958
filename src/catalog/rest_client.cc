#include "catalog/rest_client.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "base/meter.h"
#include "base/text.h"

namespace meltrun::catalog {
namespace {

constexpr const char* kCheckAddress = "Check --catalog, which is the address before /v1, and --warehouse.";
constexpr const char* kCheckIdentity =
    "Check --catalog-property credential=ID:SECRET, token=TOKEN or rest.sigv4-enabled=true, and what that identity may "
    "do.";

std::string ApiRoot(const Properties& settings) {
  return fmt::format("{}/v1/", absl::StripSuffix(TextProperty(settings, "uri"), "/"));
}

std::optional<net::Signing> SigningOf(const Properties& settings) {
  const bool signs = BooleanProperty(settings, "rest.sigv4-enabled", false) ||
                     absl::EqualsIgnoreCase(TextProperty(settings, "rest.auth.type"), "sigv4");
  if (!signs) return std::nullopt;
  return net::Signing{
      TextProperty(settings, "rest.signing-name", "execute-api"), net::FindAwsRegion(settings, "rest.signing-region"),
      net::FindAwsKeys(
          settings, settings.contains("rest.access-key-id") || !settings.contains("s3.access-key-id") ? "rest" : "s3")};
}

// The catalog's own form of an error, OAuth's, or that of an AWS gateway.
std::string ReasonIn(const net::HttpResponse& response) {
  if (response.status == 0) return "no answer: " + response.failure;
  const Json body = Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
  for (const char* path : {"/error/message", "/error_description", "/error", "/message"}) {
    const Json::json_pointer where(path);
    if (body.is_object() && body.contains(where) && body[where].is_string()) {
      return fmt::format("{} (status {})", body[where].get<std::string>(), response.status);
    }
  }
  return fmt::format("status {}{}", response.status, response.ok() ? ", but not the JSON of an Iceberg catalog" : "");
}

}  // namespace

const Properties& RestClient::properties() {
  return properties_.Get([&] { return FetchProperties(); });
}

Properties RestClient::FetchProperties() {
  net::HttpRequest request{.url = ApiRoot(given_) + "config"};
  if (given_.contains("warehouse")) request.query["warehouse"] = given_.at("warehouse");
  const Json config = Require("get its configuration", Exchange(given_, request), kCheckAddress);
  endpoints_ = config.value("endpoints", Json());
  return Overlaid(Overlaid(PropertiesIn(config, "defaults"), given_), PropertiesIn(config, "overrides"));
}

bool RestClient::Offers(const std::string& endpoint) {
  properties();
  return endpoints_.empty() || std::ranges::contains(endpoints_, Json(endpoint));
}

net::HttpResponse RestClient::Send(const Call& call) {
  const Properties& settings = properties();
  const std::string prefix(absl::StripSuffix(TextProperty(settings, "prefix"), "/"));
  const std::string body = call.body.is_null() ? "" : call.body.dump(-1, ' ', false, Json::error_handler_t::replace);
  // Servers send their prefix escaped, but users may not.
  return Exchange(settings,
                  {.method = call.method,
                   .url = ApiRoot(settings) + net::Escaped(prefix, "%/:") + (prefix.empty() ? "" : "/") + call.path,
                   .query = call.query,
                   .body = body});
}

net::HttpResponse RestClient::Exchange(const Properties& settings, net::HttpRequest request) {
  request.signing = SigningOf(settings);
  request.headers = {{"Accept", "application/json"}, {"X-Iceberg-Access-Delegation", "vended-credentials"}};
  if (!request.body.empty()) request.headers["Content-Type"] = "application/json";
  for (const auto& [name, value] : settings) {
    if (std::string_view header = name; absl::ConsumePrefix(&header, "header."))
      request.headers[std::string(header)] = value;
  }
  const auto send = [&](const std::string& token) {
    // A signature takes the usual header.
    if (!token.empty())
      request.headers[request.signing ? "Original-Authorization" : "Authorization"] = "Bearer " + token;
    return WithRetries(settings, request, request.method == "GET");
  };
  const std::string token = Token(settings, "");
  net::HttpResponse response = send(token);
  const bool expired = (response.status == 401 || response.status == 419) && settings.contains("credential");
  return expired ? send(Token(settings, token)) : response;
}

net::HttpResponse RestClient::WithRetries(const Properties& settings, const net::HttpRequest& request,
                                          bool is_repeatable) {
  return net::WithRetries(clock_, IntegerProperty(settings, "rest.client.max-retries", 5),
                          is_repeatable ? &net::HttpResponse::is_transient : &net::HttpResponse::was_turned_away, [&] {
                            Count(Counter::kCatalogRequests);
                            return transport_ ? transport_(request) : http_.Send(request);
                          });
}

// By OAuth2's client credentials flow, unless the token itself is given.
std::string RestClient::Token(const Properties& settings, const std::string& refused) {
  const std::string credential = TextProperty(settings, "credential");
  if (credential.empty()) return TextProperty(settings, "token");
  const std::scoped_lock lock(token_mutex_);
  if (token_ != refused && clock_.NowMs() < token_due_ms_) return token_;

  const size_t colon = credential.find(':');
  Properties form = {
      {"grant_type", "client_credentials"}, {"scope", "catalog"}, {"client_secret", credential.substr(colon + 1)}};
  if (colon != std::string::npos) form["client_id"] = credential.substr(0, colon);
  for (const char* name : {"scope", "audience", "resource"}) {
    if (settings.contains(name)) form[name] = settings.at(name);
  }
  const std::string body = net::QueryText(form);
  // A server's configuration may not redirect the secret.
  const net::HttpRequest request{.method = "POST",
                                 .url = TextProperty(given_, "oauth2-server-uri", ApiRoot(given_) + "oauth/tokens"),
                                 .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                                 .body = body};
  const net::HttpResponse response = WithRetries(settings, request, /*is_repeatable=*/true);
  const Json answer = Require("get a token", response, kCheckIdentity);
  if (!answer.contains("access_token")) throw Failure("get a token", response, kCheckIdentity);
  const Json lifetime_s = answer.value("expires_in", Json());
  token_due_ms_ = clock_.NowMs() + 900 * (lifetime_s.is_number() ? std::lround(lifetime_s.get<double>()) : 3600);
  return token_ = answer["access_token"];
}

Json RestClient::Require(std::string_view action, const net::HttpResponse& response, const char* hint) const {
  Json body = Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
  if (!response.ok() || !body.is_object()) throw Failure(action, response, hint);
  return body;
}

Error RestClient::Failure(std::string_view action, const net::HttpResponse& response, const char* hint) const {
  if (response.status == 0) hint = kCheckAddress;
  if (response.status == 401 || response.status == 403) hint = kCheckIdentity;
  return Error(fmt::format("catalog {}: cannot {}: {}", net::Redacted(given_.at("uri")), action, ReasonIn(response)),
               hint, response.error_kind());
}

}  // namespace meltrun::catalog
