#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "ingest/source/line_reader.h"
#include "table/commit/positions.h"

namespace meltrun::ingest {

// Files, folders of files and standard input, one after another, each from its stored position.
class FileSource final : public Source {
 public:
  struct Options {
    std::vector<std::string> paths;  // "-" is standard input.
    std::string pipe_name;           // Tells this pipeline's standard input from that of others.
    std::filesystem::path spill_folder;
    std::filesystem::path warehouse;  // Passed over if it lies in a folder that is read.
    std::function<void(const std::string&)> notify;
    bool follows = false;  // Whether to wait for files to grow, and for new ones in the folders. Pipes still end.
  };

  // Throws at once if a path does not exist.
  FileSource(Options options, table::Positions stored);

  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return inputs_.empty() && watched_.empty(); }

  // Whether what was read of a stream, up to `position`, is still there to be read again.
  static bool CanReplay(const std::string& stream, const Json& position);

  // From 0 to 1. Pipes count as empty.
  double share_read() const;

 private:
  // What tells that a file has changed.
  struct Stamp {
    int64_t size = 0;
    uint64_t inode = 0;
    int64_t modified_ns = 0;

    static Stamp Of(const File& file);
    bool operator==(const Stamp&) const = default;
  };
  struct Input {
    std::string path;
    std::string stream;
    Stamp stamp;
    bool was_moved = false;
  };
  struct Followed {
    Stamp stamp;
    LineReader::Progress progress;
    std::optional<File> file;  // One that was named stays open, so that its last lines can be read after it is moved.
  };

  void Scan(const std::filesystem::path& path);
  void AddMovedFiles();
  void DropRepeats();
  void AwaitChanges(Millis patience);
  void Finish(const Input& input);
  void AddFolder(const std::filesystem::path& folder);
  void AddFile(const std::filesystem::path& path);
  void Open(const Input& input);

  Options options_;
  table::Positions stored_;
  std::set<std::filesystem::path> folders_seen_;  // Links can lead in a circle.
  std::deque<Input> inputs_;
  std::vector<std::filesystem::path> watched_;
  std::map<std::string, Followed> followed_;  // By stream.
  std::chrono::steady_clock::time_point next_scan_;
  bool is_rescanning_ = false;
  std::unique_ptr<LineReader> reader_;
  int64_t bytes_total_ = 0;
  int64_t bytes_finished_ = 0;
};

}  // namespace meltrun::ingest
