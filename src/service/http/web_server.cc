#include "service/http/web_server.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/meter.h"
#include "base/text.h"
#include "base/units.h"

namespace meltrun::service {
namespace {

std::optional<std::vector<std::string>> NamesFor(const HttpRoute& route, const std::vector<std::string>& path) {
  const std::vector<std::string_view> pattern = absl::StrSplit(route.path, '/', absl::SkipEmpty());
  if (pattern.size() != path.size()) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [wanted, given] : std::views::zip(pattern, path)) {
    if (wanted.starts_with('{')) {
      names.push_back(given);
    } else if (wanted != given) {
      return std::nullopt;
    }
  }
  return names;
}

net::HttpServer::Options Checked(const WebServer::Options& options) {
  RequireTokenUnlessLoopback(options.server.host, options.guard);
  net::HttpServer::Options server = options.server;
  server.body_bytes_max = 8 * kMiB;
  return server;
}

net::Reply Secured(net::Reply reply) {
  reply.headers.insert({{"Cache-Control", "no-store"},
                        {"X-Content-Type-Options", "nosniff"},
                        {"Referrer-Policy", "no-referrer"},
                        {"Content-Security-Policy",
                         "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
                         "frame-ancestors 'none'; base-uri 'none'; form-action 'none'"}});
  return reply;
}

}  // namespace

WebServer::WebServer(const Options& options, std::vector<HttpRoute> routes)
    : guard_(options.guard), routes_(std::move(routes)), server_(Checked(options), *this) {}

WebServer::Match WebServer::Admit(const net::Call& call) const {
  bool has_path = false;
  for (const HttpRoute& route : routes_) {
    std::optional<std::vector<std::string>> names = NamesFor(route, call.path);
    has_path |= names.has_value();
    if (!names || (route.method != call.method && (route.method != "GET" || call.method != "HEAD"))) continue;
    const Access access = guard_.Admit(call, route.access);
    if (std::ranges::any_of(*names,
                            [](const std::string& name) { return name.contains('\0') || AsUtf8(name) != name; }))
      throw Error::Usage("the path is not UTF-8 text");
    return {&route, {call, *std::move(names), access}};
  }
  guard_.Admit(call, Access::kRead);
  const std::string path = Excerpt(fmt::format("/{}", fmt::join(call.path, "/")));
  if (has_path) throw HttpError(405, "MethodNotAllowedException", fmt::format("{} takes no {}", path, call.method));
  throw HttpError(404, "NotFoundException", "there is no route " + path);
}

std::optional<net::Reply> WebServer::Screen(const net::Call& call) try {
  Admit(call);
  return std::nullopt;
} catch (const Error& error) {
  return Secured(HttpError::For(error).ToReply());
}

net::Reply WebServer::Answer(const net::Call& call) try {
  const Charging charging({Account::kOverhead, "server"});
  const auto [route, request] = Admit(call);
  return Secured(route->handle(request));
} catch (const Error& error) {
  return Secured(HttpError::For(error).ToReply());
} catch (const Json::exception& error) {
  const std::string_view text = error.what();
  return Malformed(400, fmt::format("the request is malformed: {}", text.substr(text.find("] ") + 2)));
} catch (const std::exception& error) {
  return Secured(HttpError::For(Error(error.what())).ToReply());
}

net::Reply WebServer::Malformed(int status, const std::string& reason) {
  return Secured(HttpError(status, "BadRequestException", reason).ToReply());
}

}  // namespace meltrun::service
