#include "service/http/dashboard.h"

// In web/embed.cc, each ending in a zero.
extern "C" const unsigned char kDashboardHtml[], kDashboardScript[],
    kDashboardStyles[];  // NOLINT(modernize-avoid-c-arrays)

namespace meltrun::service {

std::vector<HttpRoute> DashboardRoutes() {
  const auto file = [](const char* path, const unsigned char* text, const std::string& type) -> HttpRoute {
    return {"GET", path, Access::kPublic, [=](const RoutedRequest&) {
              return net::Reply{200, reinterpret_cast<const char*>(text), type + "; charset=utf-8"};
            }};
  };
  return {file("/", kDashboardHtml, "text/html"), file("/app.js", kDashboardScript, "text/javascript"),
          file("/app.css", kDashboardStyles, "text/css")};
}

}  // namespace meltrun::service
