#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "ingest/source/source.h"
#include "table/commit/positions.h"

namespace meltrun::ingest {

class LineReader;

// Files, folders of files and standard input, one after another, each from its stored position.
class FileSource final : public Source {
 public:
  struct Options {
    std::vector<std::string> paths;  // "-" is standard input.
    std::string pipe_name;           // Tells this pipeline's standard input from that of others.
    std::filesystem::path spill_folder;
    std::filesystem::path warehouse;  // Passed over if it lies in a folder that is read.
    std::function<void(const std::string&)> notify;
  };

  // Throws at once if a path does not exist.
  FileSource(Options options, table::Positions stored);
  ~FileSource() override;

  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return inputs_.empty(); }

  // Whether what was read of a stream, up to `position`, is still there to be read again.
  static bool CanReplay(const std::string& stream, const Json& position);

  // From 0 to 1. Pipes count as empty.
  double share_read() const;

 private:
  struct Input {
    std::string path;
    std::string stream;
    int64_t size = 0;
  };

  void AddFolder(const std::filesystem::path& folder);
  void AddFile(const std::filesystem::path& path);
  void Open(const Input& input);

  Options options_;
  table::Positions stored_;
  std::set<std::filesystem::path> folders_seen_;  // Links can lead in a circle.
  std::deque<Input> inputs_;
  std::unique_ptr<LineReader> reader_;
  int64_t bytes_total_ = 0;
  int64_t bytes_finished_ = 0;
};

}  // namespace meltrun::ingest
