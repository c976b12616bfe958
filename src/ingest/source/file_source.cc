#include "ingest/source/file_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/units.h"
#include "ingest/source/line_reader.h"
#include "storage/local_store.h"

namespace meltrun::ingest {

namespace fs = std::filesystem;

FileSource::FileSource(Options options, table::Positions stored)
    : options_(std::move(options)), stored_(std::move(stored)) {
  int pipes = 0;
  for (const std::string& given : options_.paths) {
    const fs::path path = storage::LocalPath(given);
    if (given != "-" && !fs::exists(path)) {
      throw Error(fmt::format("there is no file {}", given), "Give a file, a folder, or - for standard input.",
                  ErrorKind::kNotFound);
    }
    if (given != "-" && fs::is_directory(path)) {
      AddFolder(path);
    } else if (given != "-" && fs::is_regular_file(path)) {
      AddFile(path);
    } else {
      inputs_.push_back({path, fmt::format("pipe:{}:{}", options_.pipe_name, ++pipes)});
    }
  }
  std::set<std::string> listed;
  std::erase_if(inputs_, [&](const Input& input) { return !listed.insert(input.stream).second; });
  for (const Input& input : inputs_) bytes_total_ += input.size;
}

FileSource::~FileSource() = default;

void FileSource::AddFolder(const fs::path& folder) {
  if (!folders_seen_.insert(fs::canonical(folder)).second) return;
  std::set<fs::path> sorted;
  for (const auto& entry : fs::directory_iterator(folder)) sorted.insert(entry.path());
  for (const fs::path& path : sorted) {
    // By convention these are drafts and markers, such as _SUCCESS.
    if (path.filename().native().starts_with('.') || path.filename().native().starts_with('_')) continue;
    std::error_code ignored;  // Opening it gives the better message.
    if (fs::equivalent(path, options_.warehouse, ignored)) continue;
    fs::is_directory(path, ignored) ? AddFolder(path) : AddFile(path);
  }
}

void FileSource::AddFile(const fs::path& path) {
  const int64_t size = File(path, O_RDONLY | O_NONBLOCK).Size();
  inputs_.push_back({path, storage::LocalLocation(path), size});
}

void FileSource::Open(const Input& input) {
  const std::string name = input.path == "-" ? "standard input" : input.path;
  reader_ = std::make_unique<LineReader>(input.path == "-" ? File::StandardInput() : File(input.path, O_RDONLY),
                                         input.stream, name);
  const auto position = stored_.find(input.stream);
  if (position == stored_.end()) return;
  const bool resumed = reader_->Resume(position->second, options_.spill_folder);
  // Growth is what is expected of a file, and other data of a pipe.
  const bool is_pipe = input.stream.starts_with("pipe:");
  if (!resumed && !is_pipe)
    options_.notify(fmt::format("{} is not as it was when last read, so it is read from the start", name));
  if (resumed && is_pipe) {
    options_.notify(
        fmt::format("{} starts with the {} that the table already holds, so they are skipped; to take them again, give "
                    "another --name",
                    name, FormatBytes(reader_->progress().offset)));
  }
}

std::shared_ptr<const Block> FileSource::Next(Millis patience) {
  if (inputs_.empty()) return nullptr;
  if (!reader_) Open(inputs_.front());
  auto block = reader_->Next(patience);
  if (reader_->ended()) {
    bytes_finished_ += inputs_.front().size;
    inputs_.pop_front();
    reader_.reset();
  }
  return block;
}

bool FileSource::CanReplay(const std::string& stream, const Json& position) {
  if (!stream.starts_with("file:")) return false;
  const fs::path path = storage::LocalPath(stream);
  return fs::is_regular_file(path) && LineReader(File(path, O_RDONLY), stream, path).Resume(position, {});
}

double FileSource::share_read() const {
  const int64_t read = bytes_finished_ + (reader_ ? std::min(reader_->progress().offset, inputs_.front().size) : 0);
  return bytes_total_ == 0 ? 0 : static_cast<double>(read) / static_cast<double>(bytes_total_);
}

}  // namespace meltrun::ingest
