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

// The rules of access are the same for both servers. `address_option` says which is meant.
service::WebServer::Options ServerOptionsIn(const Arguments& settings, const char* address_option, int usual_port) {
  service::WebServer::Options options{
      settings.Parsed(address_option, ParseListenAddress).value_or(net::HttpServer::Options{"127.0.0.1", usual_port}),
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

bool HasAddress(const Arguments& settings, const std::string& option) { return settings.Text(option, "off") != "off"; }

}  // namespace

std::vector<Option> ListeningOptionList() {
  std::vector<Option> options = {
      {"--listen", "HOST:PORT", "For the dashboard, metrics and REST catalog, or off (default: 127.0.0.1:8181)"},
      {"--token", "TEXT", "What requests must bring. Others can see a flag, so prefer MELTRUN_TOKEN"},
      {"--read-token", "TEXT", "One that can change nothing; prefer MELTRUN_READ_TOKEN"},
      Option{"--tls-certificate", "PATH", "A PEM file, to serve with TLS"}.TakingPath(),
      Option{"--tls-key", "PATH", "The PEM file of its key"}.TakingPath(),
      {"--allow-host", "NAMES", "Names that the server is reached by, besides localhost", Option::kRepeated},
      {"--advertise", "URL", "Where other machines reach the server for uncommitted rows (default: as it listens)"},
      {"--sql-listen", "HOST:PORT",
       "For PostgreSQL's clients, or off (default: 127.0.0.1:5433, unless --listen is off)"},
      {"--sql-connections", "N", "The most clients at once (default: 100)"},
      {"--sql-timeout", "DURATION", "For one of their statements (default: 10m)"},
      PricesOption(),
  };
  options.insert_range(options.end() - 1, QueryOptionList());
  return options;
}

bool AsksToListen(const Arguments& settings) {
  return HasAddress(settings, "--listen") || HasAddress(settings, "--sql-listen");
}

Listener::Listener(const Session& session, service::Bookkeeper& bookkeeper, service::Service& service)
    : workers_(session, bookkeeper),
      api_({session.environment(), session.warehouse(), PricesOf(session), bookkeeper, service.maintenance(),
            service.pipeline_watch(), std::bind_front(&QueryWorkers::AskConsole, &workers_, ending_.get_token()),
            service.log()}),
      writers_(session.environment(), ReaderTokenIn(session.settings())) {
  const std::string http_address = session.settings().Text("--listen");
  if (session.settings().Text("--sql-listen", http_address) != "off") ServeSql(session.settings(), service.log());
  if (http_address != "off") ServeHttp(session, service);
}

void Listener::ServeSql(const Arguments& settings, const service::Logger& log) {
  const auto [server, guard] = ServerOptionsIn(settings, "--sql-listen", 5433);
  pgwire::Server::Options options{
      {server.host, server.port}, guard.token, guard.read_token, server.certificate_file, server.key_file};
  options.sessions_max = settings.Positive("--sql-connections", static_cast<int64_t>(options.sessions_max));
  options.time_limit = settings.Parsed("--sql-timeout", ParseDuration).value_or(options.time_limit);
  service::RequireTokenUnlessLoopback(server.host, guard);
  try {
    const int port = sql_server_.emplace(options, [this] { return workers_.NewBackend(); }).port();
    log.info("PostgreSQL's clients can connect to " + net::Authority(server.host, port));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOvertaken) throw;
    constexpr const char* kAdvice = "Choose another address with --sql-listen, or none with --sql-listen off.";
    if (settings.Has("--sql-listen")) throw Error(error.what(), kAdvice);
    log.info(fmt::format("{}, so there is no SQL port. {}", error.what(), kAdvice));
  }
  if (!service::IsLoopback(server.host) && server.certificate_file.empty())
    log.info("without --tls-certificate, queries and their rows cross the network as plain text");
}

void Listener::ServeHttp(const Session& session, service::Service& service) {
  const service::Logger& log = service.log();
  const Arguments& settings = session.settings();
  const service::WebServer::Options options = ServerOptionsIn(settings, "--listen", 8181);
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
    if (settings.Has("--listen") || error.kind() != ErrorKind::kOvertaken) throw;
    log.info(fmt::format("{}, so there is no dashboard. {}", error.what(), error.hint()));
  }
  if (!service::IsLoopback(options.server.host) && options.server.certificate_file.empty())
    log.info("without --tls-certificate, the token crosses the network as plain text");
}

}  // namespace meltrun::cli
