#include "storage/stores.h"

#include <fmt/ranges.h>

#include "storage/metered_store.h"
#include "storage/s3_store.h"

namespace meltrun::storage {
namespace {

// One kind of store, and the schemes that select it.
struct StoreKind {
  std::vector<std::string_view> schemes;
  bool is_remote;
  std::string (*canonical_location)(std::string_view location);
  std::function<std::unique_ptr<ObjectStore>(Stores&)> open;
};

const std::vector<StoreKind>& StoreKinds() {
  static LocalStore local;  // It has no state.
  static const std::vector<StoreKind> kinds = {
      {.schemes = {"file"},
       .is_remote = false,
       .canonical_location = [](std::string_view location) { return LocalLocation(LocalPath(location)); },
       .open = [](Stores&) { return std::make_unique<MeteredStore>(local); }},
      {.schemes = {std::from_range, kS3Schemes},
       .is_remote = true,
       .canonical_location = [](std::string_view location) { return S3Object::At(location).CanonicalLocation(); },
       .open =
           [](Stores& stores) { return std::make_unique<S3Store>(stores.s3_client(), stores.upload_part_bytes()); }},
  };
  return kinds;
}

// A location without a scheme is a path. So are "file:/a/b" and "/a/b://c".
std::string_view SchemeOf(std::string_view location) {
  const bool is_path = location.starts_with('/') || location.starts_with("file:") || !location.contains("://");
  return is_path ? "file" : location.substr(0, location.find("://"));
}

// Returns null for an unknown scheme.
const StoreKind* FindKind(std::string_view location) {
  for (const StoreKind& kind : StoreKinds()) {
    if (std::ranges::contains(kind.schemes, SchemeOf(location))) return &kind;
  }
  return nullptr;
}

const StoreKind& KindOf(std::string_view location) {
  if (const StoreKind* kind = FindKind(location)) return *kind;
  throw UnknownScheme(location);
}

}  // namespace

bool IsLocal(std::string_view location) { return SchemeOf(location) == "file"; }

bool IsRemote(std::string_view location) {
  const StoreKind* kind = FindKind(location);
  return kind != nullptr && kind->is_remote;
}

Error UnknownScheme(std::string_view location) {
  std::vector<std::string_view> schemes;
  for (const StoreKind& kind : StoreKinds()) schemes.append_range(kind.schemes);
  return Error(fmt::format("{} is not on the local disk or in a store that meltrun supports", location),
               fmt::format("Give a path, or a location that starts with one of {}://.", fmt::join(schemes, "://, ")));
}

std::string CanonicalLocation(std::string_view location) { return KindOf(location).canonical_location(location); }

// Each part of an upload is a request to pay for, and each file that is being written holds one part in memory.
Stores::Stores(Properties properties, Clock& clock, int64_t memory_bytes)
    : s3_client_(std::move(properties), clock),
      upload_part_bytes_(std::clamp(memory_bytes / 128, 8 * kMiB, 32 * kMiB)) {
  for (const StoreKind& kind : StoreKinds()) stores_.push_back(kind.open(*this));
}

ObjectStore& Stores::For(const std::string& location) { return *stores_[&KindOf(location) - StoreKinds().data()]; }

void Stores::DeleteAll(const std::vector<std::string>& locations) {
  std::map<ObjectStore*, std::vector<std::string>> by_store;
  for (const std::string& location : locations) by_store[&For(location)].push_back(location);
  for (const auto& [store, own] : by_store) store->DeleteAll(own);
}

}  // namespace meltrun::storage
