#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "cli/command.h"

namespace meltrun::cli {

// A meltrun.toml. Its keys are options, with underscores for dashes, so what reads a command line also reads it.
// `${NAME}` in a text is an environment variable, and a relative path starts from the file's folder.
// An unknown key or a value of the wrong kind throws, naming its line.
class Config {
 public:
  static constexpr const char* kDefaultPath = "meltrun.toml";

  explicit Config(const std::filesystem::path& path);
  // The one in the working folder, or else an empty one.
  static Config IfPresent();

  // Those that `given` lacks.
  void AddGlobalOptions(Arguments& given) const;

  // Each of these has every one of `options`, with or without values. A pipeline includes its route.
  std::vector<Arguments> Pipelines(const std::vector<Option>& options) const;
  Arguments Optimizer(const std::vector<Option>& options) const;
  std::vector<Arguments> Groups(const std::vector<Option>& options) const;
  // Whether the optimizer has this key, if only with an empty list.
  bool OptimizerHas(const std::string& key) const;

 private:
  class Document;

  Config() = default;

  std::shared_ptr<const Document> document_;
};

}  // namespace meltrun::cli
