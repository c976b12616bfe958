#include "cli/command.h"
#include "cli/terminal.h"

namespace meltrun::cli {
namespace {

// Each line is the words that lead to a command, and what may follow them.
void AppendCases(const Command& command, const std::string& words, std::vector<Option> options, std::string& out) {
  for (const std::vector<Option>* own : {&command.options, &command.settings}) {
    for (const Option& option : *own) {
      if (option.name.starts_with('-')) options.push_back(option);
    }
  }
  const auto names = std::views::transform(&Option::name);
  const auto valued = std::views::filter([](const Option& option) { return !option.placeholder.empty(); });
  out += fmt::format("    '{}') commands='{}' options='{}' valued='{}' ;;\n", words,
                     fmt::join(command.subcommands | std::views::transform(&Command::name), " "),
                     fmt::join(options | names, " "), fmt::join(options | valued | names, " "));
  for (const Command& child : command.subcommands) AppendCases(child, words + " " + child.name, options, out);
}

std::string BashCompletion() {
  std::string cases;
  AppendCases(Program(), "meltrun", {{"--help"}, {"--version"}}, cases);
  return fmt::format(R"script(_meltrun_look_up() {{
  case $1 in
{}  esac
}}
_meltrun() {{
  local known=meltrun commands options valued word i typed=${{COMP_WORDS[COMP_CWORD]}}
  _meltrun_look_up "$known"
  for ((i = 1; i < COMP_CWORD; i++)); do
    word=${{COMP_WORDS[i]}}
    if [[ " $commands " == *" $word "* ]]; then
      known="$known $word"
      _meltrun_look_up "$known"
    fi
  done
  if [[ $typed == -* ]]; then commands=$options; fi
  if [[ " $valued " == *" ${{COMP_WORDS[COMP_CWORD - 1]}} "* ]]; then commands=; fi
  COMPREPLY=($(compgen -W "$commands" -- "$typed"))
}}
complete -o default -F _meltrun meltrun
)script",
                     cases);
}

}  // namespace

Command CompletionCommand() {
  return {.name = "completion",
          .summary = "Print a script that lets a shell complete commands and options",
          .examples =
              "  source <(meltrun completion bash)\n"
              "  meltrun completion zsh >> ~/.zshrc",
          .options = {{"SHELL", "", "bash or zsh", Option::kRequired}},
          .run = [](Session&, const Arguments& arguments) {
            const auto start = arguments.Choice<std::string>(
                "SHELL", {{"bash", ""}, {"zsh", "autoload -Uz compinit bashcompinit && compinit && bashcompinit\n"}});
            Print(start + BashCompletion());
          }};
}

}  // namespace meltrun::cli
