#pragma once

#include <optional>
#include <span>

#include "base/clock.h"
#include "base/properties.h"

namespace meltrun::pgwire {

// The names of the settings that several parts of the server read.
inline constexpr const char* kApplicationName = "application_name";
inline constexpr const char* kDatabaseName = "meltrun.database";
inline constexpr const char* kSearchPath = "search_path";
inline constexpr const char* kTimeZone = "TimeZone";
inline constexpr const char* kUserName = "session_authorization";

// A session's run-time parameters, which SET changes and SHOW prints. Their names match in any letter case.
class Settings {
 public:
  struct Definition {
    enum class Kind {
      kText,
      kBoolean,
      kDuration,
      kLimited,  // SET accepts only the spellings in `accepted`, and the value stays.
      kFixed,
    };
    std::string_view name;
    std::string_view usual;
    Kind kind = Kind::kText;
    bool is_reported = false;  // Whether a client is told its value unasked.
    const char* accepted = "";
  };
  static std::span<const Definition> Definitions();

  explicit Settings(Properties changed = {}) : changed_(std::move(changed)) {}

  // Returns nothing if there is no such setting.
  std::optional<std::string> Find(std::string_view name) const;
  // Get and Set throw an SqlError if there is no such setting, and Set also for a value that it cannot have.
  std::string Get(std::string_view name) const;
  void Set(std::string_view name, const std::string& value);
  // Gives a setting the value that it has in `other`.
  void Restore(std::string_view name, const Settings& other);

  bool IsOn(std::string_view name) const { return Get(name) == "on"; }
  // The value of a timeout, which is 0 if there is none.
  Millis Duration(std::string_view name) const;
  // The schemas of search_path.
  std::vector<std::string> SearchPath() const;

  // The settings that have been given a value.
  const Properties& changed() const { return changed_; }

 private:
  Properties changed_;
};

// The name as PostgreSQL spells it, like "TimeZone".
std::string SettingName(std::string_view name);
// Throws an SqlError that names `setting` unless `text` is one of PostgreSQL's words for true or false.
bool ParseBoolean(std::string_view setting, const std::string& text);

}  // namespace meltrun::pgwire
