#pragma once

#include "live/live_reader.h"
#include "live/responder.h"
#include "simulation/referee.h"

namespace meltrun::simulation {

// The writers that are running, by their ids.
struct RunningWriter {
  std::shared_ptr<Link> clock;  // Of its TailPublisher, which a reader may be in when the writer's process ends.
  std::shared_ptr<live::Responder> responder;
  const Link* link;
};
using RunningWriters = std::map<std::string, RunningWriter>;

// A process that reads all the tables with their tails, as one query does, and checks what it gets:
//  - Each table has the model's rows at some position, which is no older than the table's last commit unless some
//    table is held.
//  - The tables of a mirror are all at one position, unless the catalog cannot give that or a table was rolled back.
class LiveReads final : live::WriterDirectory {
 public:
  LiveReads(World& world, const Model& model, const Referee& referee, const RunningWriters& writers)
      : world_(world), model_(model), referee_(referee), writers_(writers) {}

  bool has_crashed() const { return process_.link.has_crashed(); }

  // No table may be older than `least`. Throws if the read fails, as it may under faults.
  void ReadAndCheck(table::ReadMode mode, const Model::Offsets& least = {}) {
    const std::vector<catalog::TableName> names = model_.tables();
    const int64_t rollbacks = referee_.rollbacks();
    std::vector<Model::Offsets> committed;
    for (size_t i = 0; i < names.size(); ++i) committed.push_back(referee_.OffsetsOf(i));
    const std::map<size_t, table::LiveTable> tables = Load(mode);

    std::optional<std::set<Model::Offsets>> common;
    bool has_tails = false;
    const bool has_hold = std::ranges::any_of(tables | std::views::values, [](const table::LiveTable& one) {
      return live::HeldTable::Of(*one.table).has_value();
    });
    if (has_hold) world_.Count("a held table is read");
    for (const auto& [number, table] : tables) {
      const Model::Rows rows = RowsOf(table);
      Model::Offsets from = least;
      for (auto&& [bound, offset] : std::views::zip(from, committed[number]))
        bound = has_hold ? 0 : std::max(bound, referee_.rollbacks() == rollbacks ? offset : 0);
      const std::set<Model::Offsets> fitting = OffsetsWith(rows, names[number], from);
      world_.Require(!fitting.empty(), [&] {
        return fmt::format("a live read of {} has {}, which it never had from {} on", names[number].ToString(), rows,
                           from);
      });
      world_.Note(fmt::format("a live read has {} at any of {}", names[number].ToString(), fitting));
      if (!common) common = fitting;
      std::erase_if(*common, [&](const Model::Offsets& one) { return !fitting.contains(one); });
      has_tails |= table.overlay != nullptr;
    }
    if (has_tails) world_.Count(model_.is_mirrored() ? "a mirror's tail is read" : "a topic's tail is read");
    const bool is_one_moment = world_.catalog_kind == CatalogKind::kSql || (has_tails && world_.has_transactions());
    if (common && model_.is_mirrored() && is_one_moment && referee_.rollbacks() == 0 && !referee_.has_dropped_hold())
      world_.Require(!common->empty(), [] { return "a live read has seen a part of a transaction"; });
  }

 private:
  std::vector<live::Writer> Local() override {
    std::vector<live::Writer> all;
    for (const std::string& id : writers_ | std::views::keys)
      all.push_back(
          {id, live::PipelineKey(kPipeline), [this, id](const Properties& query, Millis) { return Send(id, query); }});
    return all;
  }
  std::vector<live::Writer> Remote() override { return {}; }

  net::HttpResponse Send(const std::string& id, const Properties& query) try {
    net::HttpResponse response{.is_refused = true};
    process_.link.Call("ask a writer for " + query.at("want"), [&](bool) {
      const auto found = writers_.find(id);
      if (found == writers_.end() || found->second.link->has_crashed()) return;
      const RunningWriter writer = found->second;
      net::Reply reply = writer.responder->Respond(query);
      response = {.status = reply.status, .headers = reply.headers, .body = std::move(reply.body)};
    });
    return response;
  } catch (const Error& error) {
    return {.failure = error.what()};
  }

  // The tables that exist, by their numbers in the model.
  std::map<size_t, table::LiveTable> Load(table::ReadMode mode) {
    std::map<size_t, table::LiveTable> tables;
    int attempts = 0;
    const int64_t skipped = world_.dice.Below(6);  // The others may then be read live although this one is held.
    reader_.Bind(mode, [&] {
      if (++attempts == 2 && !mode.syncs) world_.Count("a live read loses a race");
      tables.clear();
      reader_.Pin(/*lasts=*/false);
      for (const auto& [number, name] : std::views::enumerate(model_.tables())) {
        try {
          if (number != skipped) tables[number] = reader_.Load(name);
        } catch (const Error& error) {
          if (!std::string_view(error.what()).contains("no table")) throw;
        }
      }
    });
    return tables;
  }

  static Model::Rows RowsOf(const table::LiveTable& live) {
    Model::Rows rows;
    const iceberg::TableView view = ViewOfPresent(live.table->metadata());
    const table::ScanPlan plan = live.Plan(view, {});
    table::Scan(*live.table, plan.tasks, {Model::ColumnsIn(view.schema->row)})
        .ForEach([&](const table::FileRows& some) {
          const BatchPtr batch = some.LiveRows();
          for (int64_t i = 0; i < batch->num_rows(); ++i) rows.insert(Model::RowAt(*batch, i));
        });
    return rows;
  }

  // All the positions from `from` on at which the table has `rows`. No key is in both streams.
  std::set<Model::Offsets> OffsetsWith(const Model::Rows& rows, const catalog::TableName& name,
                                       const Model::Offsets& from) const {
    std::array<std::vector<int64_t>, 2> candidates;
    for (const size_t stream : {0, 1}) {
      for (Model::Offsets one{}; one.at(stream) <= model_.end().at(stream); ++one.at(stream)) {
        const bool is_used = stream == 0 || !model_.is_mirrored();
        if (one.at(stream) >= from.at(stream) && (!is_used || std::ranges::includes(rows, model_.RowsAt(name, one))))
          candidates.at(stream).push_back(one.at(stream));
      }
    }
    std::set<Model::Offsets> fitting;
    for (const auto [first, second] : std::views::cartesian_product(candidates[0], candidates[1])) {
      if (model_.RowsAt(name, {first, second}) == rows) fitting.insert({first, second});
    }
    return fitting;
  }

  World& world_;
  const Model& model_;
  const Referee& referee_;
  const RunningWriters& writers_;
  Process process_{world_, "reader"};
  live::LiveReader reader_{process_.environment, *this, [this](const std::string& notice) {
                             world_.Note(notice);
                             ++world_.tally["a reader is told of a stale table"];
                           }};
};

}  // namespace meltrun::simulation
