#include "storage/s3_client.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <ranges>

#include "base/machine.h"
#include "base/meter.h"
#include "base/text.h"
#include "storage/xml.h"

namespace meltrun::storage {
namespace {

bool IsOnS3(std::string_view location) {
  return location.contains("://") && std::ranges::contains(kS3Schemes, location.substr(0, location.find("://")));
}

std::string_view WithoutScheme(std::string_view location) {
  return IsOnS3(location) ? location.substr(location.find("://") + 3) : location;
}

std::string Endpoint(const Properties& properties) {
  const std::string given =
      TextProperty(properties, "s3.endpoint", FirstVariable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}));
  return (given.empty() || given.contains("://") ? "" : "https://") + std::string(absl::StripSuffix(given, "/"));
}

std::string BucketUrl(const Properties& properties, const std::string& bucket, const std::string& region) {
  std::string url = Endpoint(properties);
  // A name with a dot does not match AWS's certificate as a part of the host.
  const bool in_path = BooleanProperty(properties, "s3.path-style-access", !url.empty() || bucket.contains('.'));
  if (url.empty()) url = fmt::format("https://s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  return in_path ? url + "/" + net::Escaped(bucket) : url.insert(url.find("://") + 3, net::Escaped(bucket) + ".");
}

}  // namespace

S3Object S3Object::At(std::string_view location) {
  const std::string_view path = WithoutScheme(location);
  const size_t slash = std::min(path.find('/'), path.size());
  if (slash == 0) throw Error(fmt::format("{} names no bucket", location), "Write it like s3://bucket/folder.");
  // libcurl would resolve these, and so reach another object.
  if (const std::string folders = fmt::format("{}/", path); folders.contains("/./") || folders.contains("/../")) {
    throw Error(fmt::format("{} has . or .. for a folder, which meltrun cannot address on S3", location));
  }
  return {std::string(path.substr(0, slash)), std::string(absl::StripPrefix(path.substr(slash), "/"))};
}

std::string S3Object::CanonicalLocation() const {
  const std::string location = "s3://" + bucket + "/" + key;
  return location.substr(0, location.find_last_not_of('/') + 1);
}

std::vector<std::string> S3Client::PropertyNames() {
  return {"s3.endpoint",          "s3.region",
          "client.region",        "s3.access-key-id",
          "s3.secret-access-key", "s3.session-token",
          "s3.anonymous",         "s3.path-style-access",
          "s3.retry.num-retries", "s3.multipart.part-size-bytes"};
}

void S3Client::SetGrant(std::string_view prefix, Grant grant) {
  const std::scoped_lock lock(mutex_);
  grants_[std::string(WithoutScheme(prefix))] = std::make_shared<const Grant>(std::move(grant));
}

S3Client::GrantPtr S3Client::GrantFor(const std::string& location) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [prefix, grant] : grants_ | std::views::reverse) {
    if (WithoutScheme(location).starts_with(prefix)) return grant;
  }
  return nullptr;
}

Properties S3Client::PropertiesFor(const std::string& location) const {
  const GrantPtr grant = GrantFor(location);
  Properties granted = grant ? grant->properties : Properties();
  if (given_.contains("s3.access-key-id")) granted.erase("s3.session-token");  // It goes with another key.
  return Overlaid(std::move(granted), given_);
}

Properties S3Client::AddressOf(const std::string& location) const {
  if (!IsOnS3(location)) return {};
  Properties all = PropertiesFor(location);
  if (const std::string endpoint = Endpoint(all); !endpoint.empty()) all["s3.endpoint"] = endpoint;
  if (TextProperty(all, "s3.endpoint").contains('@')) all.erase("s3.endpoint");
  Properties address = {{"s3.region", net::FindAwsRegion(all, "s3.region")}};
  for (const char* name :
       {"s3.endpoint", "s3.anonymous", "s3.path-style-access", "s3.retry.num-retries", "s3.multipart.part-size-bytes"})
    address.insert(all.extract(name));
  return address;
}

std::string S3Client::EndpointOf(const std::string& location) const { return Endpoint(PropertiesFor(location)); }

net::HttpResponse S3Client::Send(const std::string& location, net::HttpRequest request, Scope scope) {
  const int64_t retries = IntegerProperty(PropertiesFor(location), "s3.retry.num-retries", 7);
  const auto send = [&] {
    return net::WithRetries(clock_, retries, &net::HttpResponse::is_transient,
                            [&] { return SendOnce(location, request, scope); });
  };
  const GrantPtr grant = GrantFor(location);
  net::HttpResponse response = send();
  if (!response.ok() && LearnRegion(S3Object::At(location).bucket, response)) response = send();
  // Stores differ in how they say that a key has expired.
  if ((response.status == 400 || response.status == 403) && Renew(location, grant)) response = send();
  return response;
}

net::HttpResponse S3Client::SendOnce(const std::string& location, net::HttpRequest request, Scope scope) {
  const Properties properties = PropertiesFor(location);
  const auto [bucket, key] = S3Object::At(location);
  std::unique_lock lock(mutex_);
  std::string region = TextProperty(region_of_bucket_, bucket);
  lock.unlock();
  if (region.empty()) region = net::FindAwsRegion(properties, "s3.region");
  request.url = BucketUrl(properties, bucket, region) + "/" + (scope == Scope::kObject ? net::Escaped(key, "/") : "");
  if (!BooleanProperty(properties, "s3.anonymous", false)) {
    request.signing = {"s3", region, At(location, [&] { return net::FindAwsKeys(properties, "s3"); })};
  }

  net::HttpResponse response = http_.Send(request);
  const bool reads = request.method == "GET";
  const bool deletes = request.method == "DELETE" || request.query.contains("delete");
  if (response.reached_server) {
    using enum Counter;
    CountStoreRequest(deletes                   ? kDeleteRequests
                      : !reads                  ? kPutRequests
                      : scope == Scope::kBucket ? kListRequests
                                                : kGetRequests,
                      location);
    Count(kBytesRead, std::ssize(response.body));
    Count(kBytesWritten, std::ssize(request.body));
  }
  // S3 may find that it has failed only after it has sent the status.
  if (!reads && response.ok() && XmlBody(response.body).Text("Code") == "InternalError") response.status = 500;
  if (response.status == 400 && XmlBody(response.body).Text("Code") == "RequestTimeout") response.status = 408;
  return response;
}

// A request that went to the wrong region is answered with the right one.
bool S3Client::LearnRegion(const std::string& bucket, const net::HttpResponse& response) {
  if (response.status != 301 && response.status != 307 && response.status != 400) return false;
  const std::string region =
      TextProperty(response.headers, "x-amz-bucket-region", XmlBody(response.body).Text("Region"));
  if (region.empty() || net::Escaped(region) != region) return false;
  const std::scoped_lock lock(mutex_);
  region_of_bucket_[bucket] = region;
  return true;
}

bool S3Client::Renew(const std::string& location, const GrantPtr& refused) {
  if (!refused || !refused->renew) return false;
  const std::scoped_lock lock(renewal_mutex_);
  if (GrantFor(location) == refused) refused->renew();  // Otherwise another thread just has.
  return true;
}

Error S3Client::Failure(std::string_view action, const std::string& location, const net::HttpResponse& response) const {
  const XmlBody answer(response.body);
  const std::string code = answer.Text("Code");
  const std::string endpoint = EndpointOf(location);
  const std::string server = endpoint.empty() ? "S3" : net::Redacted(endpoint);
  const std::string reason = response.status == 0 ? fmt::format("no answer from {}: {}", server, response.failure)
                             : code.empty()       ? fmt::format("{} answered with status {}", server, response.status)
                                                  : fmt::format("{} ({})", answer.Text("Message"), code);
  std::string hint = "Check the network, and --storage-property s3.endpoint=URL.";
  if (!code.empty()) hint = response.is_transient() ? "The store is busy or failing. Run the command again later." : "";
  if (code == "NoSuchBucket") hint = "Check the bucket's name, or create it.";
  if (response.status == 403 || code.contains("Token"))
    hint = "Check the AWS credentials, and what they may do in that bucket.";
  return Error(fmt::format("cannot {} {}: {}", action, location, reason), hint,
               code == "NoSuchKey"      ? ErrorKind::kNotFound
               : code == "AccessDenied" ? ErrorKind::kDenied
                                        : response.error_kind());
}

}  // namespace meltrun::storage
