#include "base/subprocess.h"

#include <absl/time/time.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/error.h"

namespace meltrun {

Subprocess::Subprocess(const std::vector<std::string>& command, int errors) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw Error::System("run", command[0]);
  std::vector<std::string> copies = command;
  std::vector<char*> words;
  for (std::string& word : copies) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], standard);
  if (errors != STDERR_FILENO) posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int failure = posix_spawn(&id_, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  stream_ = ends[0];
  if (failure == 0) return;
  close(stream_);
  errno = failure;
  throw Error::System("run", command[0]);
}

Subprocess::~Subprocess() {
  if (id_ != 0) {
    Kill();
    Wait();
  }
  close(stream_);
}

void Subprocess::Send(std::string_view text) const {
  for (ssize_t sent = 0; !text.empty() && (sent = send(stream_, text.data(), text.size(), MSG_NOSIGNAL)) > 0;)
    text.remove_prefix(sent);
}

void Subprocess::EndInput() const { shutdown(stream_, SHUT_WR); }

bool Subprocess::AwaitOutput(Millis timeout) const {
  pollfd awaited{stream_, POLLIN};
  return poll(&awaited, 1, static_cast<int>(timeout.count())) > 0;
}

std::string Subprocess::Receive() const {
  std::string piece(65'536, '\0');
  piece.resize(std::max<ssize_t>(0, read(stream_, piece.data(), piece.size())));
  return piece;
}

void Subprocess::Signal(int number) const {
  if (id_ != 0) kill(-id_, number);  // Once it is waited for, its id may be another's.
}

void Subprocess::Kill() const {
  Signal(SIGKILL);
  shutdown(stream_, SHUT_RDWR);
}

ProcessResult Subprocess::Wait() {
  int status = 0;
  rusage usage{};
  wait4(std::exchange(id_, 0), &status, 0, &usage);
  const absl::Duration cpu = absl::DurationFromTimeval(usage.ru_utime) + absl::DurationFromTimeval(usage.ru_stime);
  return {.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0, .cpu_ns = absl::ToInt64Nanoseconds(cpu)};
}

}  // namespace meltrun
