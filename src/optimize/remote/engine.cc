#include "optimize/remote/engine.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "optimize/remote/application.h"

// In deploy/launcher/embed.cc.
extern "C" const unsigned char kLauncherJar[];  // NOLINT(modernize-avoid-c-arrays)
extern "C" const unsigned long kLauncherJarSize;

namespace meltrun::optimize {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr const char* kClientProperty = "meltrun.client";
constexpr const char* kExecutableProperty = "meltrun.executable";
constexpr const char* kMemoryProperty = "meltrun.task-memory";
constexpr const char* kTaskTimeoutProperty = "meltrun.task-timeout";
constexpr const char* kIdleTimeoutProperty = "meltrun.idle-timeout";

bool IsRunnable(const fs::path& path) { return access(path.c_str(), X_OK) == 0 && !fs::is_directory(path); }

// Those that are left for the engine.
Properties WithoutOwn(Properties properties) {
  const std::vector<std::string> own = {kClientProperty, kExecutableProperty, kMemoryProperty, kTaskTimeoutProperty,
                                        kIdleTimeoutProperty};
  for (const std::string& name : own) properties.erase(name);
  for (const std::string& name : properties | std::views::keys) {
    if (name.starts_with("meltrun."))
      throw Error::Usage(fmt::format("there is no executor property {}", name), SuggestAmong(name, own, "properties"));
  }
  return properties;
}

}  // namespace

EngineExecutor::EngineExecutor(Options options, Clock& clock)
    : options_(std::move(options)),
      clock_(clock),
      idle_timeout_(DurationProperty(options_.properties, kIdleTimeoutProperty, 5min)),
      task_timeout_(DurationProperty(options_.properties, kTaskTimeoutProperty, 1h)),
      folder_(fs::absolute(options_.folder) / fmt::format("meltrun-{}-{}", name(), RandomUuid().substr(0, 8))),
      command_(Command()),
      releaser_([this](const std::stop_token& stop) {
        while (idle_timeout_ && SleepUnlessStopped(stop, std::clamp<Millis>(*idle_timeout_ / 4, 100ms, 5s)))
          ReleaseIfIdle();
      }) {}

EngineExecutor::~EngineExecutor() {
  releaser_ = {};
  application_.reset();
  std::error_code ignored;
  if (!keeps_log_) fs::remove_all(folder_, ignored);
}

std::string EngineExecutor::Client() const {
  const auto [program, home] =
      options_.kind == Kind::kSpark ? std::pair("spark-submit", "SPARK_HOME") : std::pair("flink", "FLINK_HOME");
  const std::string wanted = TextProperty(options_.properties, kClientProperty, program);
  std::vector<std::string> folders = absl::StrSplit(FirstVariable({"PATH"}), ':', absl::SkipEmpty());
  if (const std::string folder = FirstVariable({home}); !folder.empty())
    folders.insert(folders.begin(), folder + "/bin");
  if (wanted.contains('/')) folders = {"."};
  for (const fs::path folder : folders) {
    if (IsRunnable(folder / wanted)) return folder / wanted;
  }
  throw Error(
      fmt::format("the executor {} needs {}, which is not found", name(), wanted),
      fmt::format("Set {}, put it on the PATH, or give its path as the executor property {}.", home, kClientProperty));
}

std::vector<std::string> EngineExecutor::Command() const {
  const Properties settings = WithoutOwn(options_.properties);
  const std::string memory = TextProperty(options_.properties, kMemoryProperty, "1GiB");
  if (At(kMemoryProperty, [&] { return ParseBytes(memory); }) < 16 * kMiB)
    throw Error::Usage(fmt::format("{} must be at least 16MiB", kMemoryProperty));
  std::vector<std::string> command = {Client()};
  if (options_.kind == Kind::kSpark) {
    // The launcher must run here, where it gets its tasks.
    command.append_range(std::array{"--deploy-mode", "client", "--class", "meltrun.SparkLauncher"});
    for (const auto& [setting, value] : settings) {
      // Spark would only warn of it, in its log.
      if (!setting.starts_with("spark."))
        throw Error::Usage(fmt::format("{} is no setting of Spark's", setting),
                           "They start with spark., like spark.master.");
      command.append_range(std::array{std::string("--conf"), fmt::format("{}={}", setting, value)});
    }
  } else {
    command.append_range(std::array{"run", "--class", "meltrun.FlinkLauncher"});
    for (const auto& [setting, value] : settings) command.push_back(fmt::format("-D{}={}", setting, value));
  }
  const std::string executables =
      TextProperty(options_.properties, kExecutableProperty, fs::read_symlink("/proc/self/exe").native() + ":meltrun");
  command.insert(command.end(), {folder_ / "launcher.jar", executables, "task", "--threads=1", "--memory=" + memory});
  return command;
}

// The tasks that were waiting when it failed should not each start it again.
std::shared_ptr<Application> EngineExecutor::Started() {
  const std::scoped_lock lock(mutex_);
  if (failure_ && Millis(clock_.NowMs() - failed_ms_) < 5s) throw ExecutorFailure(*failure_);
  if (application_ && !application_->has_ended()) return application_;
  // The engine may log its settings.
  if (fs::create_directories(folder_)) fs::permissions(folder_, fs::perms::owner_all);
  if (!fs::exists(folder_ / "launcher.jar"))
    File(folder_ / "launcher.jar", O_WRONLY | O_CREAT)
        .Write({reinterpret_cast<const char*>(kLauncherJar), kLauncherJarSize});
  options_.notify(fmt::format("starting {}; its log is {}", name(), (folder_ / "log").native()));
  return application_ = std::make_shared<Application>(command_, folder_ / "log");
}

Json EngineExecutor::Run(Json task, const std::function<void()>& step) {
  task["storage_properties"] = options_.address_of(task.at("metadata").at("location"));
  const std::shared_ptr<Application> application = Started();
  const absl::Cleanup note_use = [&] {
    const std::scoped_lock lock(mutex_);
    used_ms_ = clock_.NowMs();
  };
  const int64_t started_ms = clock_.NowMs();
  const auto [kind, text] = application->Run(task.dump(), [&] {
    step();
    if (task_timeout_ && Millis(clock_.NowMs() - started_ms) > *task_timeout_)
      Fail(application, fmt::format("{} has not done a task within {} s", name(), task_timeout_->count() / 1000),
           fmt::format("See that it has free workers, or raise the executor property {}.", kTaskTimeoutProperty));
  });
  if (kind == Application::Reply::Kind::kDone) return ParseJson(text);
  if (kind == Application::Reply::Kind::kEnded)
    Fail(application, fmt::format("{} has ended: {}", name(), text), "Check its address and its other properties.");
  Fail(nullptr, fmt::format("a task failed on {}: {}", name(), text), "No row is affected.");
}

// It gives up `application`, unless that is null.
void EngineExecutor::Fail(const std::shared_ptr<Application>& application, const std::string& message,
                          const std::string& hint) {
  const ExecutorFailure failure(message, fmt::format("{} Its log is {}.", hint, (folder_ / "log").native()));
  const std::scoped_lock lock(mutex_);
  keeps_log_ = true;
  if (application && application == application_) {
    application_.reset();
    failure_ = failure;
    failed_ms_ = clock_.NowMs();
  }
  throw ExecutorFailure(failure);
}

void EngineExecutor::ReleaseIfIdle() {
  std::unique_lock lock(mutex_);
  if (application_.use_count() != 1 || Millis(clock_.NowMs() - used_ms_) < idle_timeout_) return;
  std::shared_ptr<Application> idle = std::move(application_);
  lock.unlock();
  idle.reset();
  options_.notify(fmt::format("released {}, which was idle", name()));
}

}  // namespace meltrun::optimize
