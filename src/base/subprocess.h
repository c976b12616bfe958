#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace meltrun {

// The outcome of a child process that has ended.
struct ProcessResult {
  int signal = 0;  // The signal that killed it, or 0.
  int64_t cpu_ns = 0;
};

// A child process whose standard input and output are connected to this object. One thread may send while another
// receives. The child has its own process group, so Ctrl-C reaches only the parent, which can then stop it cleanly. The
// destructor kills a child that has not been waited for.
class Subprocess {
 public:
  // Starts the executable at the path `command[0]`. The file descriptor `errors` becomes its standard error.
  explicit Subprocess(const std::vector<std::string>& command, int errors = STDERR_FILENO);
  Subprocess(const Subprocess&) = delete;
  ~Subprocess();

  // Writes to the child's standard input. If the child has closed its input, the text is silently dropped.
  void Send(std::string_view text) const;
  // Closes the child's standard input.
  void EndInput() const;
  // Waits up to `timeout`, and returns whether Receive would return at once.
  bool AwaitOutput(Millis timeout) const;
  // Waits for output from the child and returns what is available, or "" at the end of the output.
  std::string Receive() const;
  // Sends a signal to the child's process group.
  void Signal(int number) const;
  // Sends SIGKILL, and unblocks any Send or Receive.
  void Kill() const;
  // Waits for the child to exit. No other method may be called afterwards.
  ProcessResult Wait();

 private:
  pid_t id_ = 0;
  int stream_ = -1;
};

}  // namespace meltrun
