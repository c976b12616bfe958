#include "live/directory.h"

#include "base/machine.h"
#include "base/signature.h"
#include "net/socket_path.h"

namespace meltrun::live {

std::vector<Writer> Directory::Local() {
  std::vector<Writer> writers;
  std::error_code ignored;  // Without the folder, or the right to read it, there are none.
  for (const auto& entry : std::filesystem::directory_iterator(SocketFolder(environment_), ignored))
    writers.push_back(WriterAt(entry.path()));
  return writers;
}

std::vector<Writer> Directory::Remote() {
  const std::scoped_lock lock(mutex_);
  if (pipelines_) {
    pipelines_->Refresh();
  } else {
    pipelines_.emplace(environment_);
  }
  std::vector<Writer> writers;
  for (const ingest::WriterAddress& address : pipelines_->Writers()) {
    if (address.machine.empty() || address.machine == HostName()) writers.push_back(WriterAt(address));
  }
  return writers;
}

Writer Directory::WriterAt(const std::filesystem::path& socket) {
  const std::string name = socket.filename();
  const size_t dash = name.find('-');
  return {name.substr(dash + 1), name.substr(0, dash), [this, socket](const Properties& query, Millis timeout) {
            try {
              return client_.Send({.url = "http://localhost/",
                                   .query = query,
                                   .socket_path = net::SocketPath(socket).text(),
                                   .timeout = timeout});
            } catch (const Error& error) {  // The folder has just been deleted.
              return net::HttpResponse{.failure = error.what()};
            }
          }};
}

Writer Directory::WriterAt(const ingest::WriterAddress& address) {
  const std::string path = PathOfWriter(net::Escaped(address.id));
  Properties headers;
  if (!token_.empty()) headers["Authorization"] = "Signature " + Signature(token_, path);
  return {address.id, PipelineKey(address.pipeline),
          [this, headers, url = address.url + path](const Properties& query, Millis timeout) {
            return client_.Send({.url = url, .query = query, .headers = headers, .timeout = timeout});
          }};
}

}  // namespace meltrun::live
