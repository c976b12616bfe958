#pragma once

#include "service/http/route.h"

namespace meltrun::service {

// Routes for the dashboard's page, script and styles, which are built from web/ into the executable.
std::vector<HttpRoute> DashboardRoutes();

}  // namespace meltrun::service
