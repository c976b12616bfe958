#include "optimize/remote/application.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <csignal>
#include <ranges>

namespace meltrun::optimize {

using namespace std::chrono_literals;

namespace {

// An error may have pointed to it since the last start.
int FlagsForLog(const std::filesystem::path& log) {
  const bool is_long = std::filesystem::exists(log) && std::filesystem::file_size(log) > 16 << 20;
  return O_RDWR | O_CREAT | O_APPEND | (is_long ? O_TRUNC : 0);
}

}  // namespace

Application::Application(const std::vector<std::string>& command, const std::filesystem::path& log)
    : log_(log, FlagsForLog(log)),
      log_start_(log_.Size()),
      process_(command, log_.descriptor()),
      listener_([this] { Listen(); }) {}

Application::~Application() {
  std::unique_lock lock(mutex_);
  process_.EndInput();
  if (!is_ready_) process_.Signal(SIGTERM);
  changed_.wait_for(lock, 20s, [&] { return end_.has_value(); });
  process_.Kill();
}

bool Application::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return end_.has_value();
}

Application::Reply Application::Run(const std::string& task, const std::function<void()>& step) {
  std::unique_lock lock(mutex_);
  const auto await = [&](auto condition) {
    while (!changed_.wait_for(lock, 200ms, [&] { return end_ || condition(); })) {
      lock.unlock();
      step();
      lock.lock();
    }
  };
  await([&] { return is_ready_; });
  const auto reply = replies_.try_emplace(std::to_string(++tasks_)).first;
  lock.unlock();
  const absl::Cleanup forget = [&] {
    if (!lock.owns_lock()) {
      SendLine("cancel " + reply->first);
      lock.lock();
    }
    replies_.erase(reply);
  };
  SendLine(fmt::format("run {} {}", reply->first, task));
  lock.lock();
  await([&] { return reply->second.has_value(); });
  return reply->second.value_or(Reply{Reply::Kind::kEnded, end_.value_or("")});
}

void Application::SendLine(const std::string& line) {
  const std::scoped_lock lock(sending_);
  process_.Send(line + "\n");
}

void Application::Listen() {
  std::string text;
  for (std::string more; !(more = process_.Receive()).empty();) {
    size_t end = text.size();
    for (text += more; (end = text.find('\n', end)) != std::string::npos; end = 0) {
      HandleLine(std::string_view(text).substr(0, end));
      text.erase(0, end + 1);
    }
  }
  const std::scoped_lock lock(mutex_);
  end_ = fatal_.empty() ? LastErrorInLog() : fatal_;
  changed_.notify_all();
}

void Application::HandleLine(std::string_view line) {
  if (!absl::ConsumePrefix(&line, "meltrun:")) {
    std::ignore = write(log_.descriptor(), line.begin(), line.size() + 1);  // A full disk fails no task.
    return;
  }
  const std::array<std::string_view, 3> words = absl::StrSplit(line, absl::MaxSplits(' ', 2));
  const auto [verb, id, rest] = words;
  const std::scoped_lock lock(mutex_);
  is_ready_ |= verb == "ready";
  if (verb == "fatal") fatal_ = rest;
  if (const auto reply = replies_.find(id); reply != replies_.end())
    reply->second = {verb == "done" ? Reply::Kind::kDone : Reply::Kind::kFailed, std::string(rest)};
  changed_.notify_all();
}

// Of an engine that ended before the launcher could say why: its last line that looks like an error, or else its last.
std::string Application::LastErrorInLog() try {
  std::string tail(std::min<int64_t>(log_.Size() - log_start_, 32'768), '\0');
  log_.ReadAt(log_.Size() - std::ssize(tail), tail);
  const std::vector<std::string_view> lines = absl::StrSplit(tail, '\n', absl::SkipWhitespace());
  for (const std::string_view line : lines | std::views::reverse) {
    const bool is_frame = absl::ascii_isspace(line[0]);
    if (!is_frame && (line.contains("Exception") || absl::AsciiStrToLower(line).contains("error")))
      return std::string(line.substr(0, 500));
  }
  return lines.empty() ? "it said nothing" : std::string(lines.back().substr(0, 500));
} catch (const std::exception& error) {
  return error.what();
}

}  // namespace meltrun::optimize
