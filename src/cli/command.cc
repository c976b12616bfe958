#include "cli/command.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <CLI/CLI.hpp>

#include "base/machine.h"
#include "base/text.h"
#include "cli/config.h"
#include "cli/listening.h"
#include "cli/session.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

// "--catalog-name" is also MELTRUN_CATALOG_NAME.
std::string VariableFor(const Option& option) {
  return "MELTRUN_" + absl::AsciiStrToUpper(absl::StrReplaceAll(option.name.substr(2), {{"-", "_"}}));
}

void Declare(CLI::App& app, const Option& option) {
  if (option.name.starts_with('-') && option.placeholder.empty()) {
    app.add_flag(option.name)->description(option.help);
    return;
  }
  CLI::Option* declared = app.add_option(option.name)->description(option.help)->type_name(option.placeholder);
  if (option.count == Option::kRequired || option.count == Option::kOneOrMore) declared->required();
  if (option.count == Option::kRepeated) declared->take_all();
  if (option.count == Option::kRepeated && !option.name.starts_with('-')) declared->expected(0, -1)->allow_extra_args();
  if (option.count == Option::kOneOrMore) declared->expected(1, -1)->allow_extra_args()->take_all();
}

void Declare(CLI::App& app, const Command& command) {
  app.fallthrough()->allow_extras();
  const std::string of_children =
      fmt::to_string(fmt::join(command.subcommands | std::views::transform(&Command::examples), "\n"));
  app.footer("Examples:\n" + (command.examples.empty() ? of_children : command.examples));
  for (const Option& option : command.options) Declare(app, option);
  for (const Option& option : command.settings) Declare(app, option);
  for (const Command& child : command.subcommands) Declare(*app.add_subcommand(child.name, child.summary), child);
  if (!command.subcommands.empty()) app.require_subcommand(0, 1);
}

Arguments Collect(const CLI::App& app, const std::vector<Option>& options, bool from_environment) {
  std::map<std::string, std::vector<std::string>> values;
  for (const Option& option : options) {
    std::vector<std::string>& own = values[option.name] = app.get_option(option.name)->results();
    if (!from_environment || option.placeholder.empty()) continue;
    // The last value of an option wins.
    if (auto value = FirstVariable({VariableFor(option).c_str()}); !value.empty()) own.insert(own.begin(), value);
  }
  return Arguments(std::move(values));
}

void RefuseExtras(const CLI::App& root, const Command& program, const Command& command) {
  std::vector<std::string> extras = root.remaining(/*recurse=*/true);
  std::erase(extras, "--");
  if (extras.empty()) return;
  const std::string word = extras[0].substr(0, extras[0].starts_with('-') ? extras[0].find('=') : std::string::npos);
  std::vector<std::string> known;
  if (word.starts_with('-')) {
    for (const std::vector<Option>* options : {&command.options, &command.settings, &program.options}) {
      for (const Option& option : *options) {
        if (option.name.starts_with('-')) known.push_back(option.name);
      }
    }
    throw Error::Usage(fmt::format("{} has no option {}", command.name, word), SuggestAmong(word, known, "options"));
  }
  // A property that was written with a space leaves its value over, and that may be a secret.
  const Arguments global = Collect(root, program.options, /*from_environment=*/false);
  for (const char* option : {"--catalog-property", "--storage-property"}) global.Pairs(option);
  for (const Command& child : command.subcommands) known.push_back(child.name);
  if (known.empty())
    throw Error::Usage(fmt::format("\"{}\" is one argument too many", word),
                       "Put quotes around a value that has spaces.");
  throw Error::Usage(fmt::format("{} has no command \"{}\"", command.name, word),
                     SuggestAmong(word, known, "commands"));
}

int Run(int argc, char** argv, const std::string& version) {
  const Command program = Program();
  CLI::App root(program.summary, program.name);
  root.get_formatter()->enable_footer_formatting(false);
  root.set_version_flag("--version", "meltrun " + version);
  Declare(root, program);
  std::optional<std::string> failure;
  try {
    root.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return root.exit(request);
  } catch (const CLI::ParseError& error) {
    failure = error.what();
  }

  const CLI::App* app = &root;
  const Command* command = &program;
  std::string words = program.name;
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands()[0];
    command = &*std::ranges::find(command->subcommands, app->get_name(), &Command::name);
    words += " " + command->name;
  }
  RefuseExtras(root, program, *command);  // First, since a mistyped option also leaves a required one missing.
  if (failure) throw Error::Usage(*failure, fmt::format("See {} --help.", words));
  if (!command->run) {
    fmt::print(stderr, "{}", root.help());
    return 2;
  }
  Arguments global = Collect(root, program.options, /*from_environment=*/true);
  const Arguments settings = Collect(*app, command->settings, /*from_environment=*/true);
  for (const Option& option : ListeningOptionList())
    global.AddWeaker(option.name, std::ranges::contains(command->settings, option.name, &Option::name)
                                      ? settings.All(option.name)
                                      : std::vector<std::string>());
  const Arguments own = Collect(*app, command->options, /*from_environment=*/false);
  const bool takes_config = std::ranges::contains(command->options, "--config", &Option::name) && own.Has("--config");
  const bool is_run = command->name == "run";
  const bool may_only_serve = is_run && !own.Has("CONFIG") && AsksToListen(global);
  const Config config = is_run && !may_only_serve ? Config(own.Text("CONFIG", Config::kDefaultPath))
                        : takes_config            ? Config(own.Text("--config"))
                                                  : Config::IfPresent();
  config.AddGlobalOptions(global);
  Session session(global, config);
  command->run(session, own);
  return 0;
}

}  // namespace

Command Program() {
  return {.name = "meltrun",
          .summary = "meltrun streams changes into Apache Iceberg tables exactly once, and queries them with SQL.",
          .examples =
              "  meltrun demo\n"
              "  meltrun ingest changes.jsonl --table shop.orders --key id\n"
              "  meltrun sql \"select status, count(*) from shop.orders group by 1\"\n"
              "  meltrun optimize shop.orders --mode full",
          .options = Session::Options(),
          .subcommands = {DemoCommand(), IngestCommand(), RunCommand(), PipelineCommand(), RejectsCommand(),
                          CostCommand(), SqlCommand(), ScanCommand(), OptimizeCommand(), CleanCommand(), EraseCommand(),
                          IndexCommand(), TableCommand(), VerifyCommand(), TaskCommand(), CompletionCommand()}};
}

int Main(int argc, char** argv, const std::string& version) {
  try {
    if (argc != 2 || argv[1] != kQueryWorkerArgument) return Run(argc, argv, version);
    BeQueryWorker();
    return 0;
  } catch (const std::exception& exception) {
    const Error error = Error::From(exception);
    PrintError(error);
    return error.kind() == ErrorKind::kUsage ? 2 : 1;
  }
}

}  // namespace meltrun::cli
