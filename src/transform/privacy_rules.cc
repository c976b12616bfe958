#include "transform/privacy_rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fnmatch.h>

#include "base/redaction.h"
#include "base/signature.h"
#include "base/text.h"

namespace meltrun::ingest {
namespace {

constexpr std::array<std::string_view, 5> kActionNames = {"keep", "drop", "hash", "null", "redact"};

}  // namespace

std::string_view ToString(PrivacyRules::Action action) { return kActionNames.at(static_cast<size_t>(action)); }

PrivacyRules::Rule PrivacyRules::Rule::OfMask(const std::string& text) {
  const size_t equals = text.rfind('=');
  for (const Action action : {Action::kHash, Action::kNull, Action::kRedact}) {
    if (equals != 0 && equals != std::string::npos &&
        absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(text.substr(equals + 1)), ingest::ToString(action)))
      return {std::string(Unquoted(absl::StripAsciiWhitespace(text.substr(0, equals)))), action};
  }
  throw Error::Usage(fmt::format("\"{}\" is not a mask", Excerpt(text)),
                     "Write COLUMN=hash, COLUMN=null or COLUMN=redact.");
}

std::string PrivacyRules::Rule::ToString() const {
  return action == Action::kDrop ? "--drop " + pattern : fmt::format("--mask {}={}", pattern, ingest::ToString(action));
}

PrivacyRules::PrivacyRules(std::vector<Rule> rules, std::string hash_key)
    : rules_(std::move(rules)),
      hash_key_(std::move(hash_key)),
      has_matched_(std::make_shared<std::vector<std::atomic<bool>>>(rules_.size())) {
  std::ranges::stable_partition(rules_, [](const Rule& rule) { return rule.action == Action::kDrop; });
  for (const Rule& rule : rules_) {
    const Rule& first = *std::ranges::find(rules_, rule.pattern, &Rule::pattern);
    if (first.action != rule.action && first.action != Action::kDrop)
      throw Error::Usage(fmt::format("{} contradicts {}", rule.ToString(), first.ToString()),
                         "Leave out one of the two.");
  }
  if (hash_key_.empty() && std::ranges::contains(rules_, Action::kHash, &Rule::action)) {
    throw Error::Usage(
        "a hash needs a secret key, or anyone could test a guess against it",
        "Set MELTRUN_MASK_KEY, or --mask-key, to a long random text, and keep it the same from then on.");
  }
}

std::string PrivacyRules::key_fingerprint() const { return Signature(hash_key_, "meltrun mask key").substr(0, 16); }

PrivacyRules::Action PrivacyRules::ActionFor(std::string_view column) const {
  Action action = Action::kKeep;
  for (size_t i = 0; i < rules_.size(); ++i) {
    const std::string& pattern = rules_[i].pattern;
    if (pattern != column && fnmatch(pattern.c_str(), std::string(column).c_str(), FNM_CASEFOLD) != 0) continue;
    (*has_matched_)[i] = true;
    if (action == Action::kKeep) action = rules_[i].action;
  }
  return action;
}

std::vector<std::string> PrivacyRules::Matched() const {
  std::vector<std::string> matched;
  for (size_t i = 0; i < rules_.size(); ++i) {
    if ((*has_matched_)[i]) matched.push_back(rules_[i].ToString());
  }
  return matched;
}

void PrivacyRules::NoteMatched(const std::vector<std::string>& matched) const {
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (std::ranges::contains(matched, rules_[i].ToString())) (*has_matched_)[i] = true;
  }
}

std::optional<Error> PrivacyRules::UnmatchedRule(const std::vector<std::string>& columns) const {
  for (size_t i = 0; i < rules_.size(); ++i) {
    if ((*has_matched_)[i]) continue;
    return Error::Usage(fmt::format("{} matches no column", rules_[i].ToString()),
                        rules_[i].pattern.contains('.')
                            ? "A rule takes whole columns. To change a part of one, replace it with --compute."
                            : SuggestAmong(rules_[i].pattern, columns, "columns"));
  }
  return std::nullopt;
}

Error PrivacyRules::Showable(const Error& error) const {
  if (empty() || error.kind() == ErrorKind::kUsage || WithoutValues(error) == error.what()) return error;
  return error.WithReason(WithoutValues(error.reason()));
}

}  // namespace meltrun::ingest
