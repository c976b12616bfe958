#pragma once

#include <list>
#include <thread>

#include "live/directory.h"
#include "live/responder.h"

namespace meltrun::live {

// Lets readers find and reach this process's pipelines, from its construction to its destruction. Each pipeline has a
// Unix socket in the cache folder and, once Advertise has been called, an address in the table meltrun.pipelines.
class TailServer {
 public:
  // Where the process's HTTP server is. See ingest::WriterAddress.
  struct Site {
    std::string url;
    std::string machine;
    std::string token;  // A token for probing the servers of the pipelines' other processes.
  };

  // Serves the pipelines that have a TailPublisher. A failure to serve stops nothing, and `notify` is told of
  // them.
  TailServer(const table::Environment& environment, const std::vector<ingest::PipelineDefinition>& pipelines,
             std::function<void(const std::string&)> notify);
  ~TailServer();

  // Says that an HTTP server passes the requests for PathOfWriter to the responder that Find gives.
  void Advertise(Site site);
  // Null if no pipeline here has that id.
  const Responder* Find(const std::string& id) const;

 private:
  class Socket;

  void KeepSockets();
  void RemoveDeadSockets() const;
  void KeepAddresses(const Site& site) const;
  void RemoveAddresses() const;
  // Runs `work`. If that fails, the user is told that `consequence` follows, once for each consequence.
  void Try(const std::string& consequence, const std::function<void()>& work);

  const table::Environment& environment_;
  const std::function<void(const std::string&)> notify_;
  std::list<Responder> responders_;
  std::map<const Responder*, std::unique_ptr<Socket>> sockets_;
  std::mutex mutex_;
  std::set<std::string> told_;
  std::jthread socket_keeper_;
  std::jthread address_keeper_;
};

}  // namespace meltrun::live
