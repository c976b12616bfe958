#include "connectors/files/file_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "base/text.h"
#include "net/http.h"

namespace meltrun::ingest {
namespace {

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view StemOf(std::string_view path) { return BaseName(path).substr(0, BaseName(path).find('.')); }

std::string_view WithoutCompression(std::string_view path) {
  for (const char* suffix : {".gz", ".zst", ".zstd"}) path = absl::StripSuffix(path, suffix);
  return path;
}

}  // namespace

bool IsNamedAsCsv(std::string_view path) {
  // Rotation may have added a number or a date. The name of a stream may end in a number too.
  static const RE2 kName(R"((?i)\.[ct]sv([-._]\d[-._\dT]*)?(\.gz|\.zstd?)?( #\d+)?$)");
  return RE2::PartialMatch(path, kName);
}

FolderColumns FolderColumnsOf(std::string_view path) {
  FolderColumns columns;
  for (const std::string_view folder : absl::StrSplit(path.substr(0, path.size() - BaseName(path).size()), '/')) {
    const size_t equals = folder.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    const std::string name = net::Unescaped(folder.substr(0, equals));
    const std::string value = net::Unescaped(folder.substr(equals + 1));
    std::erase_if(columns, [&](const auto& outer) { return absl::EqualsIgnoreCase(outer.first, name); });
    columns.emplace_back(name, value == "__HIVE_DEFAULT_PARTITION__" ? std::nullopt : std::optional(value));
  }
  return columns;
}

bool IsNamedAfter(std::string_view path, std::string_view original) {
  std::string_view rest = BaseName(path);
  return absl::ConsumePrefix(&rest, StemOf(original)) && (rest.empty() || !absl::ascii_isalnum(rest[0]));
}

bool IsRotatedName(std::string_view path, std::string_view original) {
  static const RE2 kAfterStem(R"((\.\w+)*[-._]\d[-._:\dT]*(\.[a-zA-Z]\w*)*)");
  return IsNamedAfter(path, original) && BaseName(path) != BaseName(original) &&
         RE2::FullMatch(BaseName(path).substr(StemOf(original).size()), kAfterStem);
}

bool AreInSameSeries(std::string_view a, std::string_view b) {
  return DigitsAsZero(WithoutCompression(a)) == DigitsAsZero(WithoutCompression(b));
}

int RotationNumberOf(std::string_view path) {
  static const RE2 kNumbered(R"([^\d]\.(\d{1,3})(?:\.[a-zA-Z]\w*)*$)");
  int number = 0;
  RE2::PartialMatch(BaseName(path), kNumbered, &number);
  return number;
}

}  // namespace meltrun::ingest
