#pragma once

#include <fmt/format.h>
#include <sys/un.h>

#include <optional>

#include "base/file.h"

namespace meltrun::net {

// A name for a Unix socket that is short enough for the system, however long the path of its folder is. It is valid for
// as long as this object lives.
class SocketPath {
 public:
  explicit SocketPath(const std::filesystem::path& path) : text_(path) {
    if (text_.size() < sizeof(sockaddr_un::sun_path)) return;
    folder_.emplace(path.parent_path(), O_PATH);
    text_ = fmt::format("/proc/self/fd/{}/{}", folder_->descriptor(), path.filename().native());
  }

  const std::string& text() const { return text_; }

 private:
  std::optional<File> folder_;
  std::string text_;
};

}  // namespace meltrun::net
