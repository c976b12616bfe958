#pragma once

#include "live/writers.h"
#include "pipeline/pipelines_table.h"

namespace meltrun::live {

// The folder in which each writer on this machine has a Unix socket, named by its PipelineKey, a dash and its id.
inline std::filesystem::path SocketFolder(const table::Environment& environment) {
  return environment.cache_folder / "live";
}

// Finds writers by their sockets in the cache folder, and by the addresses in the table meltrun.pipelines.
class Directory final : public WriterDirectory {
 public:
  // `token` is one that the writers' servers take, or empty. It is never sent, since an address may be out of date.
  Directory(const table::Environment& environment, std::string token)
      : environment_(environment), token_(std::move(token)) {}

  std::vector<Writer> Local() override;
  std::vector<Writer> Remote() override;

  // The writer at a socket or an address. It must not outlive the directory.
  Writer WriterAt(const std::filesystem::path& socket);
  Writer WriterAt(const ingest::WriterAddress& address);

 private:
  const table::Environment& environment_;
  const std::string token_;
  net::HttpClient client_;
  std::mutex mutex_;
  std::optional<ingest::PipelinesTable> pipelines_;
};

}  // namespace meltrun::live
