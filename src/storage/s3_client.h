#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "base/error.h"
#include "net/http.h"

namespace meltrun::storage {

// "s3://bucket/key". Hadoop's s3a:// and s3n:// name the same object.
bool IsOnS3(std::string_view location);

struct S3Object {
  std::string bucket;
  std::string key;

  static S3Object At(std::string_view location);
};

// Settings that a catalog hands out for the files under a prefix, short-lived keys among them.
struct Grant {
  Properties properties;
  std::function<void()> renew;  // Has the catalog grant them anew. May be empty.
};

// Addresses, signs, meters and repeats requests to S3. Safe for concurrent use.
class S3Client {
 public:
  // The properties that it understands.
  static std::vector<std::string> PropertyNames();

  // The user's `properties` beat what a catalog grants.
  S3Client(Properties properties, Clock& clock) : given_(std::move(properties)), clock_(clock) {}

  // The longest prefix that matches a location counts.
  void SetGrant(std::string_view prefix, Grant grant);
  Properties PropertiesFor(const std::string& location) const;
  // Those that say where its store is and how to talk to it, and are no secret.
  Properties AddressOf(const std::string& location) const;

  enum class Scope { kObject, kBucket };
  // `request` has no address yet. Whatever is sent must be safe to repeat.
  net::Response Send(const std::string& location, net::Request request, Scope scope = Scope::kObject);
  // Says why `response` is a failure to do `action`.
  Error Failure(std::string_view action, const std::string& location, const net::Response& response) const;

 private:
  using GrantPtr = std::shared_ptr<const Grant>;

  GrantPtr GrantFor(const std::string& location) const;
  net::Response SendOnce(const std::string& location, net::Request request, Scope scope);
  bool LearnRegion(const std::string& bucket, const net::Response& response);
  bool Renew(const std::string& location, const GrantPtr& refused);

  const Properties given_;
  Clock& clock_;
  net::HttpClient http_;
  mutable std::mutex mutex_;
  std::map<std::string, GrantPtr> grants_;
  Properties region_of_bucket_;
  std::mutex renewal_mutex_;
};

}  // namespace meltrun::storage
