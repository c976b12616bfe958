#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "cli/command.h"

namespace meltrun::cli {

struct PipelineArguments {
  Arguments own;                  // With those of its route, if it has only one.
  std::vector<Arguments> routes;  // At least one. Each has the pipeline's options where it lacks its own.
};

// A meltrun.toml. Its keys are options, with underscores for dashes, so what reads a command line also reads it.
// `${NAME}` in a text is an environment variable, and a relative path starts from the file's folder.
// An unknown key or a value of the wrong kind throws, naming its line.
class Config {
 public:
  static constexpr const char* kDefaultPath = "meltrun.toml";

  Config() = default;
  explicit Config(const std::filesystem::path& path);
  // The one in the working folder, or else an empty one.
  static Config IfPresent();

  // Those that `given` lacks.
  void AddGlobalOptions(Arguments& given) const;

  // Of a file that has nothing but these.
  Arguments Keys(const std::vector<Option>& options) const;

  // With the options of `ingest`. Of several routes, none may have one that is pipeline-wide.
  std::vector<PipelineArguments> Pipelines() const;
  // Each of these has every one of `options`, with or without values.
  Arguments Optimizer(const std::vector<Option>& options) const;
  std::vector<Arguments> Groups(const std::vector<Option>& options) const;
  // Whether the optimizer has this key, if only with an empty list.
  bool OptimizerHas(const std::string& key) const;

 private:
  class Document;

  std::shared_ptr<const Document> document_;
};

}  // namespace meltrun::cli
