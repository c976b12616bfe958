#include "net/http.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <curl/curl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/machine.h"
#include "base/random.h"
#include "base/units.h"

namespace meltrun::net {
namespace {

size_t OnBody(char* data, size_t, size_t size, void* response) {
  static_cast<HttpResponse*>(response)->body.append(data, size);
  return size;
}

size_t OnHeader(char* data, size_t, size_t size, void* target) {
  HttpResponse& response = *static_cast<HttpResponse*>(target);
  const std::string_view line(data, size);
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return size;
  const std::string name = absl::AsciiStrToLower(line.substr(0, colon));
  const std::string& value = response.headers[name] = absl::StripAsciiWhitespace(line.substr(colon + 1));
  if (int64_t length = 0; name == "content-length" && absl::SimpleAtoi(value, &length)) {
    response.body.reserve(std::clamp<int64_t>(length, 0, kGiB));
  }
  return size;
}

auto HeaderList(const HttpRequest& request) {
  // An empty value takes away a header that libcurl would add.
  Properties headers = Overlaid({{"Expect", ""}, {"Content-Type", ""}}, request.headers);
  if (request.signing && !request.signing->keys.session_token.empty()) {
    headers["x-amz-security-token"] = request.signing->keys.session_token;
  }
  curl_slist* list = nullptr;
  for (const auto& [name, value] : headers) list = curl_slist_append(list, fmt::format("{}:{}", name, value).c_str());
  return std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>(list, curl_slist_free_all);
}

}  // namespace

void FindTrustedCertificates() {
  const char* own = curl_version_info(CURLVERSION_NOW)->cainfo;
  if (own != nullptr && access(own, R_OK) == 0) return;
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) setenv("SSL_CERT_FILE", path, /*replace=*/0);
  }
}

HttpClient::Handle HttpClient::TakeHandle() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return {curl_easy_init(), curl_easy_cleanup};
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

HttpResponse HttpClient::Send(const HttpRequest& request) {
  Handle handle = TakeHandle();
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(handle.get(), option, value); };
  HttpResponse response;
  std::array<char, CURL_ERROR_SIZE> failure{};
  const auto headers = HeaderList(request);
  set(CURLOPT_URL, (request.url + (request.query.empty() ? "" : "?") + QueryText(request.query)).c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_USERAGENT, kUserAgent);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 10L);
  set(CURLOPT_TIMEOUT_MS, long{request.timeout.count()});
  if (!request.socket_path.empty()) set(CURLOPT_UNIX_SOCKET_PATH, request.socket_path.c_str());
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, 60L);
  set(CURLOPT_BUFFERSIZE, long{256 * kKiB});
  set(CURLOPT_ERRORBUFFER, failure.data());
  set(CURLOPT_WRITEFUNCTION, OnBody);
  set(CURLOPT_WRITEDATA, &response);
  set(CURLOPT_HEADERFUNCTION, OnHeader);
  set(CURLOPT_HEADERDATA, &response);
  if (request.method == "POST" || request.method == "PUT") {
    set(CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(request.body)});
    set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.begin());
  }
  // libcurl would send it again by itself if a kept connection closed, and so hide that the first may have been done.
  if (request.method == "POST") set(CURLOPT_FRESH_CONNECT, 1L);
  if (const auto& signing = request.signing) {
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:{}", signing->region, signing->service).c_str());
    set(CURLOPT_USERNAME, signing->keys.id.c_str());
    set(CURLOPT_PASSWORD, signing->keys.secret.c_str());
  }
  const std::string trusted =
      request.trusted_file.empty() ? FirstVariable({"AWS_CA_BUNDLE", "SSL_CERT_FILE"}) : request.trusted_file;
  if (!trusted.empty()) set(CURLOPT_CAINFO, trusted.c_str());

  const CURLcode code = curl_easy_perform(handle.get());
  long status = 0;
  long bytes_sent = 0;
  long reason = 0;
  curl_easy_getinfo(handle.get(), CURLINFO_OS_ERRNO, &reason);
  curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(handle.get(), CURLINFO_REQUEST_SIZE, &bytes_sent);
  if (code == CURLE_OK) {
    response.status = static_cast<int>(status);
  } else {
    constexpr std::array kPermanent = {CURLE_URL_MALFORMAT, CURLE_UNSUPPORTED_PROTOCOL, CURLE_PEER_FAILED_VERIFICATION,
                                       CURLE_SSL_CACERT_BADFILE};
    response = {.failure = failure[0] != '\0' ? failure.data() : curl_easy_strerror(code),
                .reached_server = bytes_sent > 0 || code == CURLE_SEND_ERROR,
                .is_refused = code == CURLE_COULDNT_CONNECT && (reason == ECONNREFUSED || reason == ENOENT),
                .is_permanent = std::ranges::contains(kPermanent, code)};
  }
  curl_easy_reset(handle.get());
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(handle));
  return response;
}

HttpResponse WithRetries(Clock& clock, int64_t retries, bool (HttpResponse::*is_worth_repeating)() const,
                         const std::function<HttpResponse()>& attempt) {
  constexpr int64_t kPauseMaxMs = 20'000;
  for (int64_t pause_ms = 50;; pause_ms = std::min(2 * pause_ms, kPauseMaxMs)) {
    HttpResponse response = attempt();
    if (retries-- <= 0 || response.is_permanent || !(response.*is_worth_repeating)()) return response;
    int32_t asked_s = 0;
    if (!absl::SimpleAtoi(TextProperty(response.headers, "retry-after"), &asked_s)) asked_s = 0;
    const int64_t random_ms = pause_ms / 2 + RandomPositiveInt64() / 2 % pause_ms;
    clock.Sleep(Millis(std::max(random_ms, std::min(asked_s * int64_t{1000}, kPauseMaxMs))));
  }
}

std::string Escaped(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char c : text) {
    const bool plain = absl::ascii_isalnum(c) || std::string_view("-._~").contains(c) || kept.contains(c);
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return escaped;
}

std::string Unescaped(std::string_view text) {
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, std::string(text).c_str(), 0, &size), curl_free);
  return {plain.get(), static_cast<size_t>(size)};
}

std::string QueryText(const Properties& query) {
  std::string text;
  for (const auto& [name, value] : query) text += (text.empty() ? "" : "&") + Escaped(name) + "=" + Escaped(value);
  return text;
}

std::string Authority(const std::string& host, int port) {
  return fmt::format("{}:{}", host.contains(':') ? "[" + host + "]" : host, port);
}

std::string Redacted(std::string_view url) {
  const size_t start = url.contains("://") ? url.find("://") + 3 : 0;
  const size_t query = url.find('?');
  const size_t at = url.rfind('@');
  if (at == std::string_view::npos || at < start) return std::string(url.substr(0, query));
  // With an @ after a ?, there is no telling which of them is part of a password.
  return std::string(url.substr(0, start)) + std::string(at > query ? "..." : url.substr(at + 1, query - at - 1));
}

}  // namespace meltrun::net
