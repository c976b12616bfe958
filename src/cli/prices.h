#pragma once

#include "cli/session.h"
#include "cost/prices.h"

namespace meltrun::cli {

Option PricesOption();
// The default prices, overridden by those in the file that --prices names.
cost::Prices PricesOf(const Session& session);
// The prices as a TOML file that --prices can read.
std::string PricesText(const cost::Prices& prices);

}  // namespace meltrun::cli
