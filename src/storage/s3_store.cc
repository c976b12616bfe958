#include "storage/s3_store.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <ranges>

#include "base/datetime.h"
#include "base/units.h"
#include "storage/xml.h"

namespace meltrun::storage {
namespace {

constexpr int64_t kDeleteBatchMax = 1000;

std::string XmlEscaped(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\r", "&#13;"}});
}

std::string Md5InBase64(std::string_view bytes) {
  std::string digest(16, '\0');
  EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<uint8_t*>(digest.data()), nullptr, EVP_md5(), nullptr);
  return absl::Base64Escape(digest);
}

int64_t ObjectSize(const net::HttpResponse& response) {
  const std::string range = TextProperty(response.headers, "content-range");  // "bytes 0-9/10"
  int64_t size = 0;
  return absl::SimpleAtoi(range.substr(range.rfind('/') + 1), &size) ? size : std::ssize(response.body);
}

// A small file takes one request. A large one goes up in parts as it is written, so only one part is held.
class S3Output final : public OutputFile {
 public:
  S3Output(S3Client& client, std::string location, int64_t part_bytes)
      : client_(client),
        location_(std::move(location)),
        part_bytes_(std::max(
            5 * kMiB, IntegerProperty(client.PropertiesFor(location_), "s3.multipart.part-size-bytes", part_bytes))) {}

  ~S3Output() override {
    try {
      if (!upload_id_.empty()) Send({.method = "DELETE", .query = {{"uploadId", upload_id_}}});
    } catch (...) {  // NOLINT(bugprone-empty-catch): the parts cost a little, but no reader sees them.
    }
  }

  void Write(std::string_view bytes) override {
    size_ += std::ssize(bytes);
    while (!bytes.empty()) {
      if (std::ssize(part_) == part_bytes_) UploadPart();
      const std::string_view piece = bytes.substr(0, part_bytes_ - part_.size());
      part_ += piece;
      bytes.remove_prefix(piece.size());
    }
  }

  void Close() override {
    if (upload_id_.empty()) {
      Send({.method = "PUT", .body = part_});
      return;
    }
    UploadPart();
    const std::string body = "<CompleteMultipartUpload>" + manifest_ + "</CompleteMultipartUpload>";
    const net::HttpResponse response =
        client_.Send(location_, {.method = "POST", .query = {{"uploadId", upload_id_}}, .body = body});
    const std::string code = XmlBody(response.body).Text("Code");
    // If the answer to a first attempt was lost, the second finds the upload gone.
    if (code == "NoSuchUpload" ? !IsStored() : !response.ok() || !code.empty()) {
      throw client_.Failure("write", location_, response);
    }
    upload_id_.clear();
  }

 private:
  net::HttpResponse Send(const net::HttpRequest& request) {
    net::HttpResponse response = client_.Send(location_, request);
    if (!response.ok()) throw client_.Failure("write", location_, response);
    return response;
  }

  void UploadPart() {
    if (upload_id_.empty())
      upload_id_ = XmlBody(Send({.method = "POST", .query = {{"uploads", ""}}}).body).Text("UploadId");
    if (upload_id_.empty()) throw Error(fmt::format("cannot write {}: the store began no multipart upload", location_));
    const std::string number = std::to_string(++parts_);
    const net::HttpResponse response =
        Send({.method = "PUT", .query = {{"partNumber", number}, {"uploadId", upload_id_}}, .body = part_});
    manifest_ += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number,
                             XmlEscaped(TextProperty(response.headers, "etag")));
    part_.clear();
  }

  bool IsStored() {
    const net::HttpResponse response = client_.Send(location_, {.headers = {{"Range", "bytes=0-0"}}});
    return response.ok() && ObjectSize(response) == size_;
  }

  S3Client& client_;
  std::string location_;
  int64_t part_bytes_;
  int64_t size_ = 0;
  int parts_ = 0;
  std::string part_;
  std::string upload_id_;
  std::string manifest_;
};

}  // namespace

BufferPtr S3Store::ReadRange(const std::string& location, int64_t offset, int64_t length) {
  if (length == 0) return arrow::Buffer::FromString("");
  RequirePossible(location, offset, length);
  net::HttpResponse response =
      client_.Send(location, {.headers = {{"Range", fmt::format("bytes={}-{}", offset, offset + length - 1)}}});
  if (response.status == 416) throw CutOff(location, offset, length);
  if (!response.ok()) throw client_.Failure("read", location, response);
  // A server may ignore the range and send everything.
  const int64_t start = response.headers.contains("content-range") ? 0 : offset;
  if (std::ssize(response.body) < start + length) throw CutOff(location, offset, length);
  return arrow::SliceBuffer(arrow::Buffer::FromString(std::move(response.body)), start, length);
}

FileTail S3Store::ReadTail(const std::string& location, int64_t length) {
  net::HttpRequest request;
  if (length != INT64_MAX) request.headers["Range"] = fmt::format("bytes=-{}", length);
  net::HttpResponse response = client_.Send(location, request);
  if (response.status == 416) response = client_.Send(location, {});  // Some stores say so of an empty or short file.
  if (!response.ok()) throw client_.Failure("read", location, response);
  const int64_t size = ObjectSize(response);
  return {arrow::Buffer::FromString(std::move(response.body)), size};
}

std::unique_ptr<OutputFile> S3Store::Create(const std::string& location) {
  return std::make_unique<S3Output>(client_, location, part_bytes_);
}

std::vector<ObjectInfo> S3Store::ListSome(const std::string& folder, const ListRange& range) {
  const std::string prefix = S3Object::At(folder + "/").key;
  net::HttpRequest request{.query = {{"list-type", "2"}, {"prefix", prefix}}};
  std::vector<ObjectInfo> files;
  if (!range.after.empty()) request.query["start-after"] = prefix + range.after.substr(folder.size() + 1);
  for (bool more = true; more && files.size() < range.count;) {
    const net::HttpResponse page = client_.Send(folder + "/", request, S3Client::Scope::kBucket);
    const XmlBody listing(page.body);
    const std::string truncated = listing.Text("IsTruncated");
    const std::string token = listing.Text("NextContinuationToken");
    more = truncated == "true";
    if (!page.ok() || truncated.empty() || (more && token.empty())) throw client_.Failure("list", folder, page);
    const std::vector<std::string> keys = listing.Texts({"Contents", "Key"});
    const std::vector<std::string> times = listing.Texts({"Contents", "LastModified"});
    const std::vector<std::string> sizes = listing.Texts({"Contents", "Size"});
    for (size_t i = 0; i < keys.size(); ++i) {
      if (!keys[i].starts_with(prefix) || keys[i].ends_with('/')) continue;  // Hadoop marks folders with empty objects.
      // A file of unknown age is never old enough to be cleaned up.
      const auto time = times.size() == keys.size() ? ParseTimestamp(times[i]) : std::nullopt;
      files.push_back({folder + "/" + keys[i].substr(prefix.size()),
                       time ? static_cast<int64_t>(time->nanos / kMillisecond) : INT64_MAX,
                       sizes.size() == keys.size() ? ParseInteger(sizes[i]) : 0});
    }
    request.query["continuation-token"] = token;
  }
  std::ranges::sort(files, {}, &ObjectInfo::location);
  files.resize(std::min(files.size(), range.count));
  return files;
}

void S3Store::DeleteAll(const std::vector<std::string>& locations) {
  std::map<std::string, std::vector<std::string>> by_bucket;
  for (const std::string& location : locations) by_bucket[S3Object::At(location).bucket].push_back(location);
  for (const auto& [bucket, own] : by_bucket) {
    for (const auto batch : own | std::views::chunk(kDeleteBatchMax)) {
      batch.size() == 1 ? DeleteOne(batch[0]) : DeleteBatch(batch);
    }
  }
}

void S3Store::DeleteOne(const std::string& location) {
  const net::HttpResponse response = client_.Send(location, {.method = "DELETE"});
  if (!response.ok() && XmlBody(response.body).Text("Code") != "NoSuchKey")
    throw client_.Failure("delete", location, response);
}

void S3Store::DeleteBatch(std::span<const std::string> locations) {
  std::string body = "<Delete><Quiet>true</Quiet>";
  for (const std::string& location : locations) {
    body += fmt::format("<Object><Key>{}</Key></Object>", XmlEscaped(S3Object::At(location).key));
  }
  body += "</Delete>";
  const net::HttpResponse response = client_.Send(
      locations[0],
      {.method = "POST", .query = {{"delete", ""}}, .headers = {{"Content-MD5", Md5InBase64(body)}}, .body = body},
      S3Client::Scope::kBucket);
  if (response.ok() && XmlBody(response.body).Texts({"Error"}).empty()) return;
  // Some stores have no batches, and a batch may fail in part. One at a time, each gets its own retries and error.
  requests_.ForEach(locations.size(), [&](size_t i) { DeleteOne(locations[i]); });
}

}  // namespace meltrun::storage
