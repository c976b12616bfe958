#include "base/options.h"

#include <absl/strings/numbers.h>

#include <set>

#include "base/text.h"
#include "base/units.h"

namespace meltrun {

Option Option::PipelineWide() const {
  Option copy = *this;
  copy.is_pipeline_wide = true;
  return copy;
}

Option Option::Confidential() const {
  Option copy = *this;
  copy.is_confidential = true;
  return copy;
}

Option Option::WithDefault(std::string value) const {
  Option copy = *this;
  copy.help += fmt::format(" (default: {})", value);
  copy.default_value = std::move(value);
  return copy;
}

Option Option::TakingPath(Path kind, std::string prefix) const {
  Option copy = *this;
  copy.path = kind;
  copy.path_prefix = std::move(prefix);
  return copy;
}

void Arguments::AddWeaker(const std::string& name, const std::vector<std::string>& values, const std::string& label) {
  std::vector<std::string>& own = values_[name];
  if (own.empty() && !label.empty()) labels_[name] = label;
  own.insert(own.begin(), values.begin(), values.end());
}

bool Arguments::Flag(const std::string& name, bool fallback) const {
  if (!Has(name) || absl::SimpleAtob(Text(name), &fallback)) return fallback;
  throw Error::Usage(fmt::format("{} cannot be \"{}\"", LabelOf(name), Text(name)), "It takes true or false.");
}

Properties Arguments::Pairs(const std::string& name) const {
  Properties pairs;
  for (const std::string& pair : All(name)) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw Error::Usage(fmt::format("{} takes NAME=VALUE", LabelOf(name)));
    pairs[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return pairs;
}

int64_t Arguments::Positive(const std::string& name, int64_t fallback) const {
  const int64_t value = Parsed(name, ParseInteger).value_or(fallback);
  if (value <= 0) throw Error::Usage(fmt::format("{} must be at least 1", LabelOf(name)));
  return value;
}

Properties Arguments::Pairs(const std::string& name, const std::vector<std::string>& known) const {
  Properties pairs = Pairs(name);
  for (const std::string& part : pairs | std::views::keys) {
    if (!std::ranges::contains(known, part))
      throw Error::Usage(fmt::format("{} has no part {}", LabelOf(name), part), SuggestAmong(part, known, "parts"));
  }
  return pairs;
}

std::vector<std::string> Arguments::ColumnNames(const std::string& name) const {
  std::vector<std::string> names = NamesIn(All(name));
  if (Has(name) &&
      (names.empty() || std::ranges::contains(names, "") || std::set(std::from_range, names).size() < names.size())) {
    throw Error::Usage(fmt::format("{} must name each {}column once", LabelOf(name), name == "--key" ? "key " : ""),
                       fmt::format("Write it like {0} id, or {0} shop_id,order_id.", name));
  }
  return names;
}

std::vector<std::string> NamesIn(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (const std::string& name : SplitList(list)) names.emplace_back(Unquoted(name));
  }
  return names;
}

}  // namespace meltrun
