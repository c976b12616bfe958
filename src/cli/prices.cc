#include "cli/prices.h"

#include <absl/strings/numbers.h>

namespace meltrun::cli {
namespace {

double ParsePrice(const std::string& text) {
  if (double price = 0; absl::SimpleAtod(text, &price) && price >= 0 && price < 1e9) return price;
  throw Error::Usage(fmt::format("\"{}\" is not a price", text), "Write US dollars as a plain number, like 0.023.");
}

}  // namespace

Option PricesOption() {
  return Option{"--prices", "FILE", "Your own prices, in the form that cost --show-prices prints"}.TakingPath();
}

cost::Prices PricesOf(const Session& session) {
  cost::Prices prices;
  if (!session.settings().Has("--prices")) return prices;
  const std::string path = session.settings().Text("--prices");
  if (!std::filesystem::exists(path))
    throw Error("there is no file " + path, "meltrun cost --show-prices prints one to start from.",
                ErrorKind::kNotFound);
  std::vector<Option> keys = {{"note", "TEXT"}};
  for (const cost::PriceName& one : cost::kPriceNames) keys.push_back({one.name, "USD"});
  const Arguments given = Config(path).Keys(keys);
  prices.note = given.Text("note", "the prices in " + path);
  for (const auto& [name, price, meaning] : cost::kPriceNames)
    prices.*price = given.Parsed(name, ParsePrice).value_or(prices.*price);
  return prices;
}

std::string PricesText(const cost::Prices& prices) {
  std::string text =
      fmt::format("# US dollars. A price that is left out keeps its default.\nnote = {}\n", Json(prices.note).dump());
  for (const auto& [name, price, meaning] : cost::kPriceNames)
    text += fmt::format("{:<28} # {}\n", fmt::format("{} = {}", name, prices.*price), meaning);
  return text;
}

}  // namespace meltrun::cli
