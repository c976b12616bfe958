#include "optimize/divided_sort.h"

#include <algorithm>
#include <map>

namespace meltrun::optimize {
namespace {

using table::RowPermutation;

// Runs of neighbouring inputs, so that equal rows keep their order.
std::vector<Task> SharesOf(const Task& whole) {
  const int64_t share_bytes = 1 + LiveBytesOf(whole.inputs) / static_cast<int64_t>(whole.parts);
  std::map<int64_t, std::vector<table::FileTask>> runs;
  for (int64_t bytes = 0; const table::FileTask& input : whole.inputs) {
    runs[(bytes + input.LiveBytes() / 2) / share_bytes].push_back(input);
    bytes += input.LiveBytes();
  }
  std::vector<Task> shares;
  for (auto& [number, inputs] : runs)
    shares.push_back({Task::Kind::kSample, std::move(inputs), whole.sorting, whole.file_bytes, false, runs.size()});
  return shares;
}

// As if one task had done these one after another.
table::Rewrite InSequence(std::vector<TaskResult> results) {
  table::Rewrite whole;
  std::map<uint64_t, RowPermutation> places;
  int64_t rows = 0;
  for (table::Rewrite& own : results | std::views::transform(&TaskResult::rewrite)) {
    for (table::Rewrite::Origin& origin : own.origins)
      whole.origins.emplace_back(std::move(origin.copied), rows + origin.rows_before);
    places[rows] = std::move(own.places);
    for (const iceberg::DataFile& file : own.outputs) rows += file.record_count;
    whole.outputs.append_range(own.outputs);
    whole.parts.append_range(own.parts);
  }
  whole.places = RowPermutation::InSequence(std::move(places));
  return whole;
}

}  // namespace

TaskResult SortInParts(const Task& whole, const RunTasks& run, storage::StagingStore& store) {
  TaskResult result{.task = &whole, .started_ms = INT64_MAX};
  const auto run_stage = [&](const std::vector<Task>& tasks) {
    std::vector<TaskResult> results = run(tasks);
    for (const TaskResult& one : results) {
      result.started_ms = std::min(result.started_ms, one.started_ms);
      result.task_ms += one.task_ms;
    }
    return results;
  };

  std::vector<Task> shares = SharesOf(whole);
  const auto division = std::make_shared<table::SortDivision>();
  for (const TaskResult& sampled : run_stage(shares)) division->sample.append_range(sampled.sample);
  division->files = table::FilesFor(whole.inputs, whole.file_bytes);
  division->parts = whole.parts;
  table::Sorting sorting = whole.sorting.value_or(table::Sorting());
  sorting.division = division;

  for (auto&& [number, share] : std::views::enumerate(shares)) {
    const auto own = std::make_shared<table::SortDivision>(*division);
    own->task_fraction = (static_cast<double>(number) + 0.5) / static_cast<double>(shares.size());
    table::Sorting shuffling = sorting;
    shuffling.division = own;
    share = {Task::Kind::kShuffle, std::move(share.inputs), std::move(shuffling), whole.file_bytes};
  }
  table::Rewrite shuffled = InSequence(run_stage(shares));

  std::vector<Task> sorts;
  std::vector<size_t> files_as_read;
  for (size_t part = 0; part < whole.parts; ++part) {
    Task sort{Task::Kind::kRewrite, {}, sorting, whole.file_bytes};
    for (size_t file = 0; file < shuffled.outputs.size(); ++file) {
      if (shuffled.parts.at(file) != part) continue;
      sort.inputs.push_back({std::make_shared<const iceberg::DataFile>(shuffled.outputs[file])});
      files_as_read.push_back(file);
    }
    if (!sort.inputs.empty()) sorts.push_back(std::move(sort));
  }
  table::Rewrite sorted = InSequence(run_stage(sorts));
  store.Discard({std::from_range, shuffled.outputs | std::views::transform(&iceberg::DataFile::path)});

  std::vector<int64_t> read_from(shuffled.outputs.size());
  for (const auto& [file, origin] : std::views::zip(files_as_read, sorted.origins))
    read_from[file] = origin.rows_before;
  std::map<uint64_t, uint64_t> blocks;
  for (uint64_t first = 0; const auto& [file, to] : std::views::zip(shuffled.outputs, read_from))
    blocks[std::exchange(first, first + file.record_count)] = to;
  result.rewrite = {std::move(sorted.outputs), std::move(shuffled.origins),
                    shuffled.places.Then(RowPermutation::MovingBlocks(std::move(blocks))).Then(sorted.places)};
  return result;
}

}  // namespace meltrun::optimize
