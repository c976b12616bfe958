#include "cli/listening.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "base/machine.h"
#include "cli/live_options.h"
#include "cli/prices.h"
#include "service/http/dashboard.h"
#include "service/http/tail_route.h"
#include "service/rest/rest_server.h"

namespace meltrun::cli {
namespace {

net::HttpServer::Options ParseListenAddress(const std::string& text) {
  net::HttpServer::Options address;
  std::string bracketed;
  if (!RE2::FullMatch(text, R"((?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):(\d{1,5}))", &bracketed, &address.host,
                      &address.port) ||
      address.port > 65'535)
    throw Error::Usage(fmt::format("\"{}\" is not an address", text),
                       "Write it like 127.0.0.1:8181 or [::1]:8181, or off.");
  address.host += bracketed;
  return address;
}

// The value of --advertise.
struct AdvertisedUrl {
  std::string url;
  std::string host;
};

AdvertisedUrl ParseAdvertisedUrl(const std::string& text) {
  if (std::string host; RE2::FullMatch(text, R"(https?://([^/@?#\s]+?)(?::\d+)?(?:/[^?#\s]*)?)", &host))
    return {std::string(absl::StripSuffix(text, "/")), host};
  throw Error::Usage(fmt::format("\"{}\" is not a server's URL", net::Redacted(text)),
                     "Write it like https://lake.example.com:8181.");
}

service::WebServer::Options ServerOptionsIn(const Arguments& settings) {
  service::WebServer::Options options{
      settings.Parsed("--listen", ParseListenAddress).value_or(net::HttpServer::Options{"127.0.0.1", 8181}),
      {settings.Text("--token"), settings.Text("--read-token"), NamesIn(settings.All("--allow-host"))}};
  options.guard.own_host = options.server.host;
  if (const auto given = settings.Parsed("--advertise", ParseAdvertisedUrl)) options.guard.hosts.push_back(given->host);
  for (const char* name : {"--token", "--read-token"}) {
    if (settings.Has(name) && !RE2::FullMatch(settings.Text(name), "[!-~]+"))
      throw Error::Usage(settings.LabelOf(name) + " must be ASCII characters, without spaces");
  }
  if (settings.Has("--token") && options.guard.token == options.guard.read_token)
    throw Error::Usage("the read-only token is the same as the other",
                       "Whoever has it could write, so choose another.");
  if (settings.Has("--tls-certificate") != settings.Has("--tls-key"))
    throw Error::Usage("TLS needs both --tls-certificate and --tls-key");
  options.server.certificate_file = settings.Text("--tls-certificate");
  options.server.key_file = settings.Text("--tls-key");
  return options;
}

// Where readers on other machines find the server. One that listens on all addresses goes by the machine's address, or
// with TLS by its first allowed name.
live::TailServer::Site SiteOf(const service::WebServer& server, const service::WebServer::Options& options,
                              const Arguments& settings) {
  live::TailServer::Site site{.url = server.url(), .token = ReaderTokenIn(settings)};
  const std::string& host = options.server.host;
  if (const auto given = settings.Parsed("--advertise", ParseAdvertisedUrl)) {
    site.url = given->url;
  } else if (service::IsLoopback(host)) {
    site.machine = HostName();
  } else if (host == "0.0.0.0" || host == "::") {
    const bool needs_name = !options.server.certificate_file.empty() && !options.guard.hosts.empty();
    const size_t start = site.url.find("//") + 2;
    site.url.replace(start, site.url.rfind(':') - start, needs_name ? options.guard.hosts[0] : MachineAddress());
  }
  return site;
}

ConsoleLimits ConsoleLimitsIn(const Arguments& settings) {
  const ConsoleLimits usual;
  return {std::max(Millis(1), settings.Parsed("--console-timeout", ParseDuration).value_or(usual.time)),
          std::max(16 * kMiB, settings.Parsed("--console-memory", ParseBytes).value_or(usual.memory_bytes)),
          settings.Positive("--console-rows", usual.rows)};
}

}  // namespace

std::vector<Option> ListeningOptionList() {
  return {
      {"--listen", "HOST:PORT", "For the dashboard, metrics and REST catalog, or off (default: 127.0.0.1:8181)"},
      {"--token", "TEXT", "What requests must bring. Others can see a flag, so prefer MELTRUN_TOKEN"},
      {"--read-token", "TEXT", "One that can change nothing; prefer MELTRUN_READ_TOKEN"},
      Option{"--tls-certificate", "PATH", "A PEM file, to serve https"}.TakingPath(),
      Option{"--tls-key", "PATH", "The PEM file of its key"}.TakingPath(),
      {"--allow-host", "NAMES", "Names that the server is reached by, besides localhost", Option::kRepeated},
      {"--advertise", "URL", "Where other machines reach the server for uncommitted rows (default: as it listens)"},
      {"--console-timeout", "DURATION", "For a query from the dashboard (default: 30s)"},
      {"--console-memory", "SIZE", "For such a query (default: 512MiB)"},
      {"--console-rows", "N", "The most rows that it returns (default: 1000)"},
      PricesOption(),
  };
}

bool AsksToListen(const Session& session) { return session.settings().Text("--listen", "off") != "off"; }

Listener::Listener(const Session& session, service::Bookkeeper& bookkeeper, service::Service& service)
    : api_({session.environment(), session.warehouse(), PricesOf(session), bookkeeper, service.maintenance(),
            service.pipeline_watch(),
            std::bind_front(AskConsole, std::cref(session), ConsoleLimitsIn(session.settings()), ending_.get_token()),
            service.log()}),
      writers_(session.environment(), ReaderTokenIn(session.settings())) {
  const service::Logger& log = service.log();
  const Arguments& settings = session.settings();
  if (settings.Text("--listen") == "off") return;
  const service::WebServer::Options options = ServerOptionsIn(settings);
  std::vector<service::HttpRoute> routes = api_.Routes();
  routes.append_range(service::DashboardRoutes());
  routes.append_range(service::CatalogRoutes(
      session.environment(), storage::CanonicalLocation(session.warehouse()),
      Overlaid(settings.Pairs("--catalog-property"), settings.Pairs("--storage-property")), &writers_, log.info));
  routes.push_back(service::TailRoute(*service.tail_server()));
  try {
    log.info("the dashboard and the REST catalog are at " + server_.emplace(options, std::move(routes)).url());
    service.tail_server()->Advertise(SiteOf(*server_, options, settings));
  } catch (const Error& error) {
    if (AsksToListen(session) || error.kind() != ErrorKind::kOvertaken) throw;
    log.info(fmt::format("{}, so there is no dashboard. {}", error.what(), error.hint()));
  }
  if (!service::IsLoopback(options.server.host) && options.server.certificate_file.empty())
    log.info("without --tls-certificate, the token crosses the network as plain text");
}

}  // namespace meltrun::cli
