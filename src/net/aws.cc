#include "net/aws.h"

#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/config/ConfigAndCredentialsCacheManager.h>
#include <fmt/format.h>

#include <mutex>

#include "base/error.h"
#include "base/machine.h"

namespace meltrun::net {
namespace {

// The SDK starts threads, so it waits until it is needed. It is never shut down, since those may outlive main.
void StartSdk() {
  static std::once_flag started;
  std::call_once(started, [] { Aws::InitAPI({}); });
}

AwsKeys KeysFromChain() {
  StartSdk();
  static auto* const kChain = new Aws::Auth::DefaultAWSCredentialsProviderChain();
  const Aws::Auth::AWSCredentials found = kChain->GetAWSCredentials();
  return {found.GetAWSAccessKeyId(), found.GetAWSSecretKey(), found.GetSessionToken()};
}

}  // namespace

AwsKeys FindAwsKeys(const Properties& properties, const std::string& prefix) {
  const auto given = [&](const char* name) { return TextProperty(properties, prefix + name); };
  AwsKeys keys{given(".access-key-id"), given(".secret-access-key"), given(".session-token")};
  if (keys.id.empty() && keys.secret.empty()) keys = KeysFromChain();
  if (!keys.id.empty() && !keys.secret.empty()) return keys;
  throw Error("found no AWS access key with its secret",
              fmt::format("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or the properties "
                          "{0}.access-key-id and {0}.secret-access-key.",
                          prefix));
}

std::string FindAwsRegion(const Properties& properties, std::string_view name) {
  std::string region = TextProperty(properties, name, TextProperty(properties, "client.region"));
  if (region.empty()) region = FirstVariable({"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (!region.empty()) return region;
  StartSdk();
  region = Aws::Config::GetCachedConfigValue("region");
  return region.empty() ? "us-east-1" : region;
}

}  // namespace meltrun::net
