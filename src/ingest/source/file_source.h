#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "ingest/source/line_reader.h"
#include "ingest/source/watch.h"
#include "table/table.h"

namespace meltrun::ingest {

// Files, folders, prefixes on S3 and standard input, one after another, each from its stored position.
class FileSource final : public Source {
 public:
  enum class Kind { kByName, kLines, kRaw, kCsv, kParquet };

  struct Options {
    std::vector<std::string> paths;  // "-" is standard input.
    std::string pipe_name;           // Tells this pipeline's standard input from that of others.
    std::string warehouse;           // Passed over if it lies in a folder that is read.
    std::function<void(const std::string&)> notify;
    bool follows = false;  // Whether to wait for files to grow, and for new ones in the folders. Pipes still end.
    Millis list_interval = std::chrono::seconds(5);
    Kind kind = Kind::kByName;
    char delimiter = 0;
    bool has_decimal_commas = false;
    std::function<bool(std::string_view)> wants_column;

    bool has_pipe() const;
  };

  FileSource(const table::Environment& environment, Options options)
      : environment_(environment), options_(std::move(options)) {}

  // Throws if a path does not exist.
  void Open(Destinations& destinations) override;
  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return queue_.empty() && watches_.empty(); }
  double share_read() const override;

  // Whether what was read of a stream, up to `position`, is still there to be read again.
  static bool CanReplay(storage::ObjectStore& store, const std::string& stream, const Json& position);

 private:
  struct Queued {
    std::string path;
    std::string stream;
    Stamp stamp;
    bool was_moved = false;

    bool is_pipe() const { return stream.starts_with("pipe:"); }
  };
  struct Followed {
    Stamp stamp;
    std::unique_ptr<LineReader::Progress> progress;  // Only of a large local file.
    Resumption from;                                 // After the last block that it gave, and where tables are further.
    std::shared_ptr<File> file;  // One that was named stays open, so that its last lines can be read after it is moved.
    bool has_unfinished_line = false;
  };

  void Enqueue(const std::vector<FoundFile>& files);
  void EnqueueMovedFiles();
  void AwaitChanges(Millis patience);
  void OpenReader(const Queued& next);
  bool OpenLines(const Queued& next, const Resumption& from, const std::string& stamp);
  void Finish(const Queued& done);
  bool MayBeUnfinished(const Queued& file) const;

  const table::Environment& environment_;
  Options options_;
  Destinations* destinations_ = nullptr;
  std::vector<std::unique_ptr<Watch>> watches_;
  std::deque<Queued> queue_;
  std::map<std::string, Followed> followed_;  // By stream.
  std::vector<std::string> named_streams_;
  bool is_rescanning_ = false;

  // Of the first in the queue.
  std::shared_ptr<File> file_;
  std::unique_ptr<Source> reader_;
  LineReader* lines_ = nullptr;
  bool is_read_whole_ = false;  // Compressed, or in a format that has to be closed.

  int64_t bytes_total_ = 0;
  int64_t bytes_finished_ = 0;
};

}  // namespace meltrun::ingest
