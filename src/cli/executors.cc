#include "cli/executors.h"

#include "optimize/remote/engine.h"

namespace meltrun::cli {

std::vector<Option> ExecutorOptionList() {
  return {{"--executor", "NAME", "Where tasks run: threads (default), spark or flink"},
          {"--executor-property", "NAME=VALUE", "The engine's own, like spark.master=yarn; may be repeated",
           Option::kRepeated}};
}

std::shared_ptr<optimize::Executor> ExecutorIn(Session& session, const Arguments& arguments, const Arguments& threads,
                                               std::function<void(const std::string&)> notify) {
  using Kind = optimize::EngineExecutor::Kind;
  const auto kind = arguments.Choice<std::optional<Kind>>(
      "--executor", {{"threads", std::nullopt}, {"spark", Kind::kSpark}, {"flink", Kind::kFlink}});
  if (!kind && arguments.Has("--executor-property"))
    throw Error::Usage(arguments.LabelOf("--executor-property") + " is for an engine",
                       "Choose spark or flink as the executor.");
  if (!kind) return nullptr;
  return std::make_shared<optimize::EngineExecutor>(
      optimize::EngineExecutor::Options{
          *kind, arguments.Pairs("--executor-property"), ThreadsIn(threads, 16), session.environment().spill_folder,
          std::bind_front(&storage::S3Client::AddressOf, &session.s3_client()), std::move(notify)},
      session.environment().clock);
}

}  // namespace meltrun::cli
