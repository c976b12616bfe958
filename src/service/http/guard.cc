#include "service/http/guard.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <arpa/inet.h>
#include <fmt/ranges.h>
#include <re2/re2.h>
#include <unistd.h>

#include "base/signature.h"
#include "base/text.h"

namespace meltrun::service {
namespace {

bool IsAddress(int family, const std::string& host) {
  in6_addr parsed{};
  return inet_pton(family, host.c_str(), &parsed) == 1;
}

// Of "host:port", in lower case. Empty for any other form.
std::string HostIn(std::string_view authority) {
  static const RE2 kForm(R"((?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::\d+)?)");
  std::string bracketed;
  std::string plain;
  return RE2::FullMatch(authority, kForm, &bracketed, &plain) ? absl::AsciiStrToLower(bracketed + plain) : "";
}

bool IsToken(std::string_view given, const std::string& token) { return !token.empty() && IsSameSecret(given, token); }

// A reader of uncommitted rows cannot be sure who listens at a writer's address, so it sends no token there. It signs
// the path instead, which has the writer's id.
bool IsSignedWith(const net::Call& call, const std::string& token) {
  const std::string signature = "Signature " + Signature(token, fmt::format("/{}", fmt::join(call.path, "/")));
  return !token.empty() && IsSameSecret(TextProperty(call.headers, "authorization"), signature);
}

// A foreign page can point its own name at this machine, or send a request without reading the answer.
void RequireOwnSite(const net::Call& call, const std::vector<std::string>& hosts, const std::string& own_host) {
  const auto is_named = [&](const std::string& host) {
    return std::ranges::any_of(hosts, [&](const std::string& own) { return absl::EqualsIgnoreCase(own, host); });
  };
  const std::string authority = TextProperty(call.headers, "host");
  const std::string host = HostIn(authority);
  if (host != "localhost" && !IsAddress(AF_INET, host) && !IsAddress(AF_INET6, host) && !is_named(host) &&
      !absl::EqualsIgnoreCase(own_host, host))
    throw HttpError(403, "ForbiddenException", fmt::format("this server is not called \"{}\"", Excerpt(authority)),
                    "If it is, start it with --allow-host and that name.");
  if (!call.headers.contains("origin")) return;
  static const RE2 kOrigin("https?://(.+)");
  std::string origin;
  RE2::FullMatch(call.headers.at("origin"), kOrigin, &origin);
  // Behind a proxy, the page has the proxy's name.
  if (!absl::EqualsIgnoreCase(origin, authority) && !is_named(HostIn(origin)))
    throw HttpError(403, "ForbiddenException", "pages of other sites may not use this server");
}

Access AdmitByUser(const net::Call& call, Access needed) {
  if (needed <= Access::kMetrics) return Access::kMetrics;
  if (net::SocketOwner(call.client, call.server) == geteuid()) return Access::kWrite;
  throw HttpError(403, "ForbiddenException", "without a token, this server answers only the user who runs it",
                  "To let others in, start it with MELTRUN_TOKEN or MELTRUN_READ_TOKEN.");
}

}  // namespace

bool IsLoopback(const std::string& host) {
  return host == "localhost" || host == "::1" || (host.starts_with("127.") && IsAddress(AF_INET, host));
}

void RequireTokenUnlessLoopback(const std::string& host, const Guard& guard) {
  if (IsLoopback(host) || guard.has_token()) return;
  throw Error::Usage(fmt::format("other machines can reach {}, so listening there needs a token", host),
                     "Set MELTRUN_TOKEN to a long random text, or listen on 127.0.0.1.");
}

Access Guard::Admit(const net::Call& call, Access needed) const {
  RequireOwnSite(call, hosts, own_host);
  if (!has_token()) return AdmitByUser(call, needed);
  constexpr std::string_view kScheme = "Bearer ";
  const std::string header = TextProperty(call.headers, "authorization");
  const std::string given = absl::StartsWithIgnoreCase(header, kScheme) ? header.substr(kScheme.size()) : "";
  const bool may_read = IsToken(given, read_token) || IsSignedWith(call, read_token) || IsSignedWith(call, token);
  const Access access = IsToken(given, token) ? Access::kWrite : may_read ? Access::kRead : Access::kPublic;
  if (access >= needed) return access;
  if (access == Access::kRead) throw HttpError(403, "ForbiddenException", "this token may only read");
  throw HttpError(401, "NotAuthorizedException", given.empty() ? "this server needs a token" : "the token is wrong",
                  "Send it in the header Authorization: Bearer TOKEN.");
}

}  // namespace meltrun::service
