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

  Config() = default;
  explicit Config(const std::filesystem::path& path);
  // The meltrun.toml of the working folder, or an empty configuration if there is none.
  static Config IfPresent();

  // Adds the file's global options to `given`, where that lacks them.
  void AddGlobalOptions(Arguments& given) const;

  // Reads a file that has only top-level keys, and only those of `options`.
  Arguments Keys(const std::vector<Option>& options) const;

  // The [[pipeline]] sections, whose keys are the options of `ingest`.
  std::vector<PipelineArguments> Pipelines() const;
  // The [optimizer] section, and its [[optimizer.group]] sections. Their keys are `options`.
  Arguments Optimizer(const std::vector<Option>& options) const;
  std::vector<Arguments> Groups(const std::vector<Option>& options) const;
  // Whether the [optimizer] section has this key, if only with an empty list.
  bool OptimizerHas(const std::string& key) const;

 private:
  class Document;

  std::shared_ptr<const Document> document_;
};

}  // namespace meltrun::cli
