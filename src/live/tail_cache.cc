#include "live/tail_cache.h"

#include <absl/cleanup/cleanup.h>

namespace meltrun::live {
namespace {

constexpr int64_t kFirstPageBytes = 256 * kKiB;
constexpr int64_t kLaterPageBytes = 16 * kMiB;
constexpr Millis kLaterPageTimeout = std::chrono::seconds(10);

int64_t SnapshotIdOf(const table::Table& table) { return table.current_snapshot() ? table.current_snapshot()->id : 0; }

// The table with the schema that the commits of these tails will give it.
std::shared_ptr<const table::Table> WithSchemaOf(const std::vector<Offer>& offers,
                                                 const std::shared_ptr<const table::Table>& table) {
  auto metadata = std::make_shared<iceberg::TableMetadata>(table->metadata());
  for (const Offer& offer : offers) offer.page.tail.schema.ApplyTo(*metadata);
  if (metadata->schema().row == table->metadata().schema().row) return table;
  return std::make_shared<const table::Table>(table->environment(), table->name(),
                                              catalog::TableVersion{table->metadata_location(), metadata});
}

}  // namespace

bool TailCache::IsFor(const table::Table& table) const {
  return table.metadata().uuid == table_uuid_ && SnapshotIdOf(table) == snapshot_id_;
}

Request TailCache::RequestFor(const table::Table& table, const std::string& writer_id) const {
  Request request{.want = Request::Want::kTail,
                  .table = table.name(),
                  .snapshot_id = SnapshotIdOf(table),
                  .bytes_max = kFirstPageBytes};
  if (const auto found = applied_.find(writer_id); found != applied_.end() && IsFor(table)) {
    request.tail_id = found->second.tail_id;
    request.first = found->second.size;
    request.has_replaced = found->second.replaced != nullptr;
  }
  return request;
}

// An overlay cannot take changes back, and must not change while a query reads it.
bool TailCache::CanGrowTo(const table::Table& table, const std::vector<Offer>& offers) const {
  if (!IsFor(table) || overlay_.use_count() != 1 || table.metadata().schema().row != row_ ||
      !erased_->IsFor(table.metadata()))
    return false;
  return std::ranges::all_of(applied_, [&](const auto& entry) {
    return std::ranges::any_of(offers, [&](const Offer& offer) {
      return offer.writer.id == entry.first && offer.page.tail.id == entry.second.tail_id &&
             offer.page.first == entry.second.size;
    });
  });
}

std::optional<table::LiveTable> TailCache::Apply(const std::shared_ptr<const table::Table>& committed,
                                                 std::vector<Offer> offers) {
  absl::Cleanup forget = [&] { *this = {}; };
  if (offers.empty()) return table::LiveTable{committed};
  const std::shared_ptr<const table::Table> table = WithSchemaOf(offers, committed);
  if (!CanGrowTo(*table, offers)) {
    *this = {};
    table_uuid_ = table->metadata().uuid;
    snapshot_id_ = SnapshotIdOf(*table);
    row_ = table->metadata().schema().row;
    overlay_ = std::make_shared<table::TailOverlay>();
    erased_ = std::make_shared<table::ErasedRows>(table->environment(), table->metadata());
  }
  bytes_ = 0;
  for (Offer& offer : offers) {
    bytes_ += offer.page.total_bytes;
    if (!Fetch(*table, std::move(offer))) return std::nullopt;
  }
  const std::vector replaced(std::from_range,
                             applied_ | std::views::values | std::views::transform(&Applied::replaced));
  if (!std::ranges::contains(replaced, nullptr)) overlay_->SetReplaced(replaced);
  std::move(forget).Cancel();
  return table::LiveTable{table, overlay_};
}

bool TailCache::Fetch(const table::Table& table, Offer offer) {
  table::TailPage& page = offer.page;
  Applied& applied = applied_[offer.writer.id];
  applied.tail_id = page.tail.id;
  if (applied.size < page.total_size) applied.replaced = nullptr;
  for (;;) {
    if (page.tail.replaced) applied.replaced = page.tail.replaced;
    // The first page starts too late if the overlay has had to be made anew.
    if (page.first == applied.size) {
      const std::optional<table::PendingChanges> unerased = erased_->Without(page.tail.changes);
      overlay_->Apply(table, page.tail.schema, unerased ? *unerased : page.tail.changes, applied.replaced.get());
      applied.size = page.end();
      if (applied.size >= page.total_size) return true;
    }
    Request request = RequestFor(table, offer.writer.id);
    request.cut_id = offer.cut_id;
    request.bytes_max = kLaterPageBytes;
    Answer answer = offer.writer.Ask(request, table_uuid_, kLaterPageTimeout);
    if (!answer.page || answer.page->first != applied.size || answer.page->tail.changes.empty()) return false;
    page = *std::move(answer.page);
  }
}

}  // namespace meltrun::live
