#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/properties.h"

namespace meltrun {

// Describes one option. The command line's parser, the help, the shell completion and meltrun.toml are all made from
// lists of these.
struct Option {
  enum Count { kOptional, kRequired, kRepeated, kOneOrMore };
  // Whether the value is a path, which in meltrun.toml starts from that file's folder.
  enum class Path { kNo, kYes, kOrTableName };

  // Copies of this option that are the same for all routes of a pipeline, have a default, or take a path. With a
  // `prefix`, only a value that starts with it holds a path.
  Option PipelineWide() const;
  Option WithDefault(std::string value) const;
  Option TakingPath(Path kind = Path::kYes, std::string prefix = "") const;
  // A copy of this option whose value may hold a secret or a person's data, and so is never stored.
  Option Confidential() const;

  std::string name;         // "--table", or "TABLE" for a positional argument.
  std::string placeholder;  // What the help shows for the value. Empty for a flag.
  std::string help;
  Count count = kOptional;
  bool is_pipeline_wide = false;
  bool is_confidential = false;
  std::string default_value;  // Empty if the default is not one fixed text.
  Path path = Path::kNo;
  std::string path_prefix;
  std::vector<std::string> sources;  // The kinds of source that take it, as messages call them. Empty means all.
};

// The values that were given for a list of options, by the options' names. Errors are usage errors, and name the
// option.
class Arguments {
 public:
  Arguments() = default;
  explicit Arguments(std::map<std::string, std::vector<std::string>> values) : values_(std::move(values)) {}

  // Adds values that those given so far take precedence over. If there are none yet, errors call the option `label`.
  void AddWeaker(const std::string& name, const std::vector<std::string>& values, const std::string& label = "");
  // What errors call the option: its flag, or its place in meltrun.toml.
  std::string LabelOf(const std::string& name) const { return TextProperty(labels_, name, name); }

  const std::vector<std::string>& All(const std::string& name) const { return values_.at(name); }
  bool Has(const std::string& name) const { return !All(name).empty(); }
  // The last value, which is the one that counts.
  std::string Text(const std::string& name, const std::string& fallback = "") const {
    return Has(name) ? All(name).back() : fallback;
  }
  bool Flag(const std::string& name, bool fallback = false) const;
  // The values of an option that is given as NAME=VALUE any number of times.
  Properties Pairs(const std::string& name) const;
  // The same, but only the `known` names are allowed.
  Properties Pairs(const std::string& name, const std::vector<std::string>& known) const;
  // The comma-delimited column names of an option. None may be empty or come twice.
  std::vector<std::string> ColumnNames(const std::string& name) const;

  // The value as `parse` reads it, or nothing if the option is not given.
  template <class Parse>
  auto Parsed(const std::string& name, Parse parse) const -> std::optional<decltype(parse(name))> {
    if (!Has(name)) return std::nullopt;
    return At(LabelOf(name), [&] { return parse(Text(name)); });
  }
  int64_t Positive(const std::string& name, int64_t fallback) const;

  // The meaning of the word that was given. The first choice is the default.
  template <class T>
  T Choice(const std::string& name, const std::vector<std::pair<std::string, T>>& choices) const {
    for (const auto& [word, value] : choices) {
      if (!Has(name) || Text(name) == word) return value;
    }
    throw Error::Usage(fmt::format("{} cannot be \"{}\"", LabelOf(name), Text(name)),
                       fmt::format("It takes {}.", fmt::join(choices | std::views::keys, ", ")));
  }

 private:
  std::map<std::string, std::vector<std::string>> values_;
  Properties labels_;
};

// The arguments of one pipeline, from an `ingest` command line or from meltrun.toml.
struct PipelineArguments {
  Arguments own;                  // The pipeline's. If it has only one route, that route's are among them.
  std::vector<Arguments> routes;  // At least one. Each has the pipeline's arguments where it lacks its own.
};

// The names in some comma-delimited lists, without any quotes around them.
std::vector<std::string> NamesIn(const std::vector<std::string>& lists);

}  // namespace meltrun
