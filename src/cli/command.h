#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/options.h"
#include "iceberg/metadata.h"

namespace meltrun::cli {

class Session;

// Describes a command of the program. A command either runs, or has subcommands.
struct Command {
  std::string name;
  std::string summary;
  std::string examples;  // If this is empty, the help shows the subcommands' examples.
  std::vector<Option> options;
  std::vector<Option> settings;  // Options that may also come from a variable or meltrun.toml, as global ones do.
  std::function<void(Session&, const Arguments&)> run;
  std::vector<Command> subcommands;
};

// The root command, with the global options and all other commands under it.
Command Program();

// Each of these describes the command of its name.
Command CleanCommand();
Command CompletionCommand();
Command CostCommand();
Command DemoCommand();
Command EraseCommand();
Command IndexCommand();
Command IngestCommand();
Command OptimizeCommand();
Command PipelineCommand();
Command RejectsCommand();
Command RunCommand();
Command ScanCommand();
Command SqlCommand();
Command TableCommand();
Command TaskCommand();
Command VerifyCommand();

// The subcommands of `table` that change something.
std::vector<Command> TableChangeCommands();

// Runs the command line, and returns the exit status: 0 done, 1 failed, 2 wrong usage.
int Main(int argc, char** argv, const std::string& version);

}  // namespace meltrun::cli
