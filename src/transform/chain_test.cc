// Random changes go through a chain of --sample, --where and --select into a table. The table must then hold the rows
// of the source that pass the filters, whichever changes led to them.
#include "transform/chain.h"

#include "iceberg/transform.h"
#include "testing/warehouse.h"

namespace meltrun::ingest {
namespace {

class ChainTrial {
 public:
  ChainTrial(int seed, bool is_keyed) : dice_(seed), is_keyed_(is_keyed) {}

  void Run() {
    TransformChain chain(options_, {row_, is_keyed_ ? std::vector<std::string>{"id"} : std::vector<std::string>()});
    EXPECT_EQ(chain.output().row.Child("level") != nullptr, options_.select.empty());
    table::Table table(warehouse_.environment, warehouse_.name, std::nullopt);
    table::TableWriter writer(table,
                              {.deletes = dice_.Among({table::DeleteMode::kPosition, table::DeleteMode::kEquality})});
    writer.Reshape(chain.output().row, chain.output().key, nullptr);
    for (int commit = 0; commit < 3; ++commit) {
      for (int64_t batches = 1 + dice_.Below(3); batches > 0; --batches) {
        table::ChangeBatch changes = NextBatch();
        const int64_t given = changes.rows->num_rows();
        const int64_t filtered = chain.Apply(changes);
        ASSERT_EQ(filtered, given - changes.rows->num_rows());
        writer.Add(std::move(changes));
      }
      writer.Commit({});
      ASSERT_EQ(warehouse_.Read(), Expected()) << "commit " << commit;
    }
  }

 private:
  struct SourceRow {
    int64_t id;
    int64_t value;
    std::optional<int64_t> level;

    Json ToJson() const { return {id, value, level ? Json(*level) : Json()}; }
  };

  // Inserts, updates and deletes some rows of the source. An update may change the row's id.
  table::ChangeBatch NextBatch() {
    table::ChangeBatch batch{.truncates = dice_.Below(15) == 0};
    if (batch.truncates) source_.clear();
    Json rows = Json::array();
    Json old = Json::array();
    for (int64_t left = dice_.Below(10); left > 0; --left) {
      table::ChangeBatch::Step step;
      SourceRow next{dice_.Below(12), dice_.Below(2), dice_.Among<std::optional<int64_t>>({std::nullopt, 0, 1, 2, 3})};
      const bool removes = !source_.empty() && dice_.Below(2) == 0;
      if (removes) {
        const auto removed = source_.begin() + dice_.Below(std::ssize(source_));
        if (dice_.Below(2) == 0) next.id = removed->id;
        step.old_key = static_cast<int32_t>(old.size());
        old.push_back(is_keyed_ ? Json::array({removed->id}) : removed->ToJson());
        source_.erase(removed);
      }
      if (!removes || dice_.Below(3) != 0) {
        step.row = static_cast<int32_t>(rows.size());
        const auto is_replaced = [&](const SourceRow& row) { return row.id == next.id; };
        if (is_keyed_ && std::erase_if(source_, is_replaced) == 0 && !removes) batch.new_rows.push_back(step.row);
        rows.push_back(source_.emplace_back(next).ToJson());
      }
      if (is_keyed_) batch.steps.push_back(step);
    }
    batch.rows = test::BatchOf(row_, rows.dump());
    if (is_keyed_ || !old.empty())
      batch.old_keys = test::BatchOf(is_keyed_ ? test::RowOf("id long") : row_, old.dump());
    return batch;
  }

  test::Warehouse::Rows Expected() const {
    std::multiset<std::pair<int64_t, int64_t>> rows;
    for (const auto& [id, value, level] : source_) {
      const uint32_t hash = iceberg::BucketHash(row_.fields[0].type, iceberg::Literal(id));
      const bool is_sampled = (hash & 0x7fffffffU) < options_.sample_rate * 0x1p31;
      if (is_sampled && (options_.where.empty() || level.value_or(0) >= 2)) rows.emplace(id, value);
    }
    return {std::from_range, rows};
  }

  test::Dice dice_;
  const bool is_keyed_;
  const iceberg::Type row_ = test::RowOf("id long, value long, level long");
  const TransformOptions options_{.select = dice_.Among<std::vector<std::string>>({{}, {"id", "value"}}),
                                  .where = dice_.Among({"", "level >= 2", "level >= 2"}),
                                  .sample_rate = dice_.Among({1.0, 0.7, 0.4}),
                                  .sample_by = {"id"}};
  test::Warehouse warehouse_;
  std::vector<SourceRow> source_;
};

TEST(TransformChain, ATableHoldsTheSourceRowsThatPassItsFilters) {
  for (int seed = test::FirstSeed(); seed < test::FirstSeed() + test::SeedCount(12); ++seed) {
    for (const bool is_keyed : {true, false}) {
      SCOPED_TRACE(fmt::format("seed {}, {}", seed, is_keyed ? "keyed" : "keyless"));
      ChainTrial(seed, is_keyed).Run();
    }
  }
}

}  // namespace
}  // namespace meltrun::ingest
