#include "sql/outlines.h"

#include "base/thread_pool.h"
#include "sql/estimates.h"
#include "table/write/key_columns.h"

namespace meltrun::sql {
namespace {

Outline OutlineOf(const iceberg::TableMetadata& table) {
  const iceberg::Schema& schema = table.schema();
  const iceberg::Snapshot* snapshot = table.current_snapshot();
  Outline outline{.row = schema.row,
                  .comment = TextProperty(table.properties, "comment"),
                  .row_count = GuessRows(snapshot).value_or(-1),
                  .bytes = snapshot != nullptr ? IntegerProperty(snapshot->summary, "total-files-size", 0) : 0};
  for (const int id : schema.identifier_ids.empty() ? table::KeyPropertyIds(table) : schema.identifier_ids) {
    const auto column = std::ranges::find(schema.row.fields, id, &iceberg::Field::id);
    outline.key_columns.push_back(static_cast<int>(column - schema.row.fields.begin()));
  }
  // PostgreSQL has no key with a member of a struct.
  if (std::ranges::contains(outline.key_columns, std::ssize(schema.row.fields))) outline.key_columns.clear();
  return outline;
}

Outline OutlineOf(const iceberg::ViewMetadata& view) {
  const std::vector<std::string> dialects = view.version().Dialects();
  return {.row = view.schema().row,
          .comment = view.comment(),
          .definition = dialects.empty() ? "" : view.version().Sql(dialects[0]).value_or("")};
}

// One table that is damaged or forbidden must not keep a client from browsing the others.
void UnlessBroken(const std::function<void()>& load) {
  try {
    load();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutage) throw;
  }
}

}  // namespace

std::map<catalog::TableName, OutlinePtr> OutlineCache::Load(catalog::Catalog& catalog,
                                                            const std::vector<catalog::TableName>& tables,
                                                            const std::vector<catalog::TableName>& views) {
  const std::scoped_lock lock(mutex_);
  const auto start = std::chrono::steady_clock::now();
  const bool checks = start >= next_check_;
  std::erase_if(tables_, [&](const auto& one) { return !std::ranges::binary_search(tables, one.first); });
  std::map<catalog::TableName, OutlinePtr> outlines;
  for (const catalog::TableName& name : tables) tables_.try_emplace(name, "", std::make_shared<Outline>());
  for (const catalog::TableName& name : views) outlines[name] = std::make_shared<Outline>();

  const catalog::Catalog::Loader load = catalog.Pin(/*lasts=*/false);
  ForEachWaiting(tables.size(), [&](size_t i) {
    Kept& kept = tables_.at(tables[i]);
    if (!checks && !kept.metadata_location.empty()) return;
    UnlessBroken([&] {
      // A version that is still current comes back as it was given, without metadata.
      const auto version = load(tables[i], catalog::TableVersion{kept.metadata_location});
      if (version && version->metadata)
        kept = {version->metadata_location, std::make_shared<Outline>(OutlineOf(*version->metadata))};
    });
  });
  if (const auto took = std::chrono::steady_clock::now() - start; checks && took > Millis(250))
    next_check_ = start + std::min<std::chrono::nanoseconds>(10 * took, std::chrono::minutes(1));
  ForEachWaiting(views.size(), [&](size_t i) {
    UnlessBroken([&] {
      if (const auto view = catalog.LoadView(views[i]))
        outlines.at(views[i]) = std::make_shared<Outline>(OutlineOf(view->metadata));
    });
  });
  for (const auto& [name, kept] : tables_) outlines[name] = kept.outline;
  return outlines;
}

}  // namespace meltrun::sql
