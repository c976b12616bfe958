#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "base/error.h"
#include "net/http.h"

namespace meltrun::storage {

// Hadoop's s3a:// and s3n:// name the same objects as s3://.
inline constexpr std::array<std::string_view, 3> kS3Schemes = {"s3", "s3a", "s3n"};

// The bucket and key that an S3 location names.
struct S3Object {
  std::string bucket;
  std::string key;

  // Parses "s3://bucket/key". Throws if the bucket is missing, or a folder is "." or "..".
  static S3Object At(std::string_view location);
  // "s3://bucket/key", without a trailing slash.
  std::string CanonicalLocation() const;
};

// The S3 settings that a REST catalog hands out for the files under a prefix, often with short-lived credentials.
struct Grant {
  Properties properties;
  std::function<void()> renew;  // Asks the catalog for a new grant. May be empty.
};

// Sends requests to S3: it finds the endpoint and region, and signs, meters and retries. Safe for concurrent use.
class S3Client {
 public:
  // The names of the storage properties that the client understands.
  static std::vector<std::string> PropertyNames();

  // The user's `properties` override those that a catalog grants.
  S3Client(Properties properties, Clock& clock) : given_(std::move(properties)), clock_(clock) {}

  // Uses `grant` for the locations under `prefix`. If several prefixes match a location, the longest wins.
  void SetGrant(std::string_view prefix, Grant grant);
  // The properties in force for `location`: its grant's, overridden by the user's.
  Properties PropertiesFor(const std::string& location) const;
  // The properties that another process needs to reach the store of `location`, without secrets. Empty if the location
  // is not on S3.
  Properties AddressOf(const std::string& location) const;
  // The URL of the server that has `location`, or an empty string for AWS.
  std::string EndpointOf(const std::string& location) const;

  // Whether a request is addressed to a location's object or to its bucket.
  enum class Scope { kObject, kBucket };
  // Fills in the URL and signature of `request`, and sends it. The request must be safe to repeat. A failure is
  // returned, not thrown.
  net::HttpResponse Send(const std::string& location, net::HttpRequest request, Scope scope = Scope::kObject);
  // The error for a failed `response`. `action` is a verb, like "read".
  Error Failure(std::string_view action, const std::string& location, const net::HttpResponse& response) const;

 private:
  using GrantPtr = std::shared_ptr<const Grant>;

  GrantPtr GrantFor(const std::string& location) const;
  net::HttpResponse SendOnce(const std::string& location, net::HttpRequest request, Scope scope);
  // Remembers the bucket's region if `response` names it, and returns whether it did.
  bool LearnRegion(const std::string& bucket, const net::HttpResponse& response);
  // Replaces a grant that S3 has refused. Returns false if the grant cannot be renewed.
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
