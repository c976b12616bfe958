#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "base/error.h"
#include "iceberg/metadata.h"

namespace meltrun::cli {

class Session;

struct Option {
  enum Count { kOptional, kRequired, kRepeated, kOneOrMore };

  std::string name;         // "--table", or "TABLE" for one that goes by its place.
  std::string placeholder;  // Empty for a flag.
  std::string help;
  Count count = kOptional;
};

// The values given for a command's options, by their names.
class Arguments {
 public:
  Arguments() = default;
  explicit Arguments(std::map<std::string, std::vector<std::string>> values) : values_(std::move(values)) {}

  // Adds values that count for less than those it has. Errors call them by `label`, if there are no others.
  void AddWeaker(const std::string& name, const std::vector<std::string>& values, const std::string& label = "");
  std::string LabelOf(const std::string& name) const { return TextProperty(labels_, name, name); }

  const std::vector<std::string>& All(const std::string& name) const { return values_.at(name); }
  bool Has(const std::string& name) const { return !All(name).empty(); }
  std::string Text(const std::string& name, const std::string& fallback = "") const {
    return Has(name) ? All(name).back() : fallback;
  }
  bool Flag(const std::string& name, bool fallback = false) const;
  // Of an option that is given as NAME=VALUE any number of times.
  Properties Pairs(const std::string& name) const;

  // Errors from `parse` name the option.
  template <class Parse>
  auto Parsed(const std::string& name, Parse parse) const -> std::optional<decltype(parse(name))> {
    if (!Has(name)) return std::nullopt;
    return At(LabelOf(name), [&] { return parse(Text(name)); });
  }
  int64_t Positive(const std::string& name, int64_t fallback) const;

  // The first choice is the default.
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

// A command as data: it either runs, or has subcommands.
struct Command {
  std::string name;
  std::string summary;
  std::string examples;  // Without any, those of its subcommands.
  std::vector<Option> options;
  std::vector<Option> settings;  // Options that may also come from a variable or meltrun.toml, as global ones do.
  std::function<void(Session&, const Arguments&)> run;
  std::vector<Command> subcommands;
};

// All of them, with the global options.
Command Program();

Command CleanCommand();
Command CompletionCommand();
Command CostCommand();
Command DemoCommand();
Command IndexCommand();
Command IngestCommand();
Command OptimizeCommand();
Command PipelineCommand();
Command RunCommand();
Command ScanCommand();
Command SqlCommand();
Command TableCommand();
Command TableDropCommand();
Command TableMergeColumnsCommand();
Command TableRegisterCommand();
Command TableRollbackCommand();
Command TableSetCommand();
Command TaskCommand();
Command VerifyCommand();

// Runs the command line, and returns the exit status: 0 done, 1 failed, 2 wrong usage.
int Main(int argc, char** argv, const std::string& version);

}  // namespace meltrun::cli
