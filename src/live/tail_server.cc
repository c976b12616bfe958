#include "live/tail_server.h"

#include "base/file.h"
#include "base/machine.h"
#include "base/meter.h"

namespace meltrun::live {

namespace fs = std::filesystem;

// A Unix socket with the server behind it.
class TailServer::Socket final : net::Handler {
 public:
  Socket(const Responder& responder, fs::path path)
      : responder_(responder), path_(std::move(path)), server_({.socket_path = path_}, *this) {
    // Connecting takes the right to write, so that goes to all whom the umask lets read.
    const auto readers = static_cast<unsigned>(fs::status(path_).permissions()) & 0444U;
    fs::permissions(path_, static_cast<fs::perms>(readers | readers >> 1U));
  }
  ~Socket() override {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

 private:
  std::optional<net::Reply> Screen(const net::Call&) override { return std::nullopt; }
  net::Reply Answer(const net::Call& call) override try {
    return responder_.Respond(call.query);
  } catch (const std::exception& error) {
    return Malformed(400, error.what());
  }
  net::Reply Malformed(int status, const std::string& reason) override { return {status, reason, "text/plain"}; }

  const Responder& responder_;
  const fs::path path_;
  net::HttpServer server_;
};

TailServer::TailServer(const table::Environment& environment, const std::vector<ingest::PipelineDefinition>& pipelines,
                       std::function<void(const std::string&)> notify)
    : environment_(environment), notify_(std::move(notify)) {
  for (const ingest::PipelineDefinition& pipeline : pipelines) {
    if (pipeline.options.readers) responders_.emplace_back(environment.catalog, pipeline);
  }
  if (responders_.empty()) return;
  KeepSockets();
  socket_keeper_ = std::jthread([this](const std::stop_token& stop) {
    RemoveDeadSockets();
    while (SleepUnlessStopped(stop, std::chrono::seconds(1))) KeepSockets();
  });
}

TailServer::~TailServer() {
  socket_keeper_ = {};
  if (!address_keeper_.joinable()) return;
  address_keeper_ = {};
  Try("its address stays in meltrun.pipelines", [&] { RemoveAddresses(); });
}

void TailServer::Advertise(Site site) {
  if (responders_.empty()) return;
  address_keeper_ = std::jthread([this, site = std::move(site)](const std::stop_token& stop) {
    const Charging charging({Account::kOverhead, "server"});
    // Soon at first, since a pipeline that was paused has no address yet.
    for (Millis pause(0); SleepUnlessStopped(stop, pause); pause = std::min(2 * pause + Millis(2'000), Millis(60'000)))
      Try("readers on other machines see only commits", [&] { KeepAddresses(site); });
  });
}

const Responder* TailServer::Find(const std::string& id) const {
  const auto found = std::ranges::find(responders_, id, &Responder::id);
  return found == responders_.end() ? nullptr : &*found;
}

void TailServer::Try(const std::string& consequence, const std::function<void()>& work) try {
  work();
} catch (const std::exception& error) {
  const std::scoped_lock lock(mutex_);
  if (told_.insert(consequence).second) notify_(fmt::format("{}, so {}", error.what(), consequence));
}

// The cache folder may be deleted at any time.
void TailServer::KeepSockets() {
  Try("readers on this machine may see only commits", [&] {
    for (const Responder& responder : responders_) {
      const fs::path path = SocketFolder(environment_) / (PipelineKey(responder.pipeline()) + "-" + responder.id());
      if (fs::exists(path)) continue;
      sockets_.erase(&responder);
      fs::create_directories(path.parent_path());
      sockets_[&responder] = std::make_unique<Socket>(responder, path);
    }
  });
}

// A socket that is removed just as it is being made is made again.
void TailServer::RemoveDeadSockets() const {
  Directory directory(environment_, "");
  for (const Writer& writer : directory.Local()) {
    if (Find(writer.id) != nullptr || writer.Ask({}, "", kGrace).status != Answer::Status::kGone) continue;
    std::error_code ignored;
    fs::remove(SocketFolder(environment_) / (writer.pipeline_key + "-" + writer.id), ignored);
  }
}

// Adds the addresses that are missing, and with them removes those that processes of the same pipelines have left
// behind. A process whose address is removed by mistake adds it again.
void TailServer::KeepAddresses(const Site& site) const {
  ingest::PipelinesTable pipelines(environment_);
  const std::vector<ingest::WriterAddress> stored = pipelines.Writers();
  const int64_t now_ms = environment_.clock.NowMs();
  std::vector<ingest::WriterAddress> added;
  for (const Responder& responder : responders_) {
    if (!responder.is_stopped() && !std::ranges::contains(stored, responder.id(), &ingest::WriterAddress::id))
      added.push_back({responder.pipeline(), responder.id(), site.url, site.machine, now_ms});
  }
  if (added.empty()) return;

  Directory directory(environment_, site.token);
  const auto is_dead = [&](const ingest::WriterAddress& other) {
    if (!other.machine.empty() && other.machine != HostName())
      return Millis(now_ms - other.since_ms) > std::chrono::days(1);
    if (other.url == site.url) return true;
    const Answer::Status status = directory.WriterAt(other).Ask({}, "", kPatience + kGrace).status;
    return status == Answer::Status::kGone || status == Answer::Status::kSilent;
  };
  std::vector<std::string> gone;
  for (const ingest::WriterAddress& other : stored) {
    if (std::ranges::contains(added, other.pipeline, &ingest::WriterAddress::pipeline) && is_dead(other))
      gone.push_back(other.id);
  }
  pipelines.ChangeWriters(added, gone);
}

void TailServer::RemoveAddresses() const {
  ingest::PipelinesTable pipelines(environment_);
  std::vector<std::string> own;
  for (const ingest::WriterAddress& address : pipelines.Writers()) {
    if (Find(address.id) != nullptr) own.push_back(address.id);
  }
  if (!own.empty()) pipelines.ChangeWriters({}, own);
}

}  // namespace meltrun::live
