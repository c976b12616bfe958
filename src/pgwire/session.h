#pragma once

#include <atomic>

#include "net/wire_reader.h"
#include "pgwire/executor.h"

namespace meltrun::pgwire {

// Answers the messages of one client that has logged in.
class Session {
 public:
  struct Options {
    Settings settings;
    bool may_change_views = false;
    Millis time_limit{};  // For one statement.
  };

  Session(Channel& channel, Backend& backend, Allowance& server_allowance, Options options);

  // Returns when the client says goodbye. Throws net::Disconnected if it is gone, and an SqlError if the connection
  // must end.
  void Run();
  // Ends the statement that is running, if any. Any thread may call it.
  void Cancel() { is_canceled_ = true; }

 private:
  Message NextMessage();
  void Handle(char type, net::WireReader& fields);
  void RunSimpleQuery(std::string_view text);
  void Parse(net::WireReader& fields);
  void Bind(net::WireReader& fields);
  void Describe(net::WireReader& fields);
  void Execute(net::WireReader& fields);
  void Close(net::WireReader& fields);
  void SayReady();
  void StartClock();
  void CheckProgress();

  Channel& channel_;
  Backend& backend_;
  const Millis time_limit_;
  Allowance allowance_;
  Executor executor_;
  Properties reported_;       // The settings' values as the client has been told them.
  bool awaits_sync_ = false;  // After an error in an extended query, the messages up to the next Sync are skipped.
  std::chrono::steady_clock::time_point statement_start_;
  Millis statement_timeout_{};
  std::atomic<bool> is_canceled_ = false;
};

}  // namespace meltrun::pgwire
