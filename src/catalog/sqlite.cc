#include <fmt/format.h>
#include <sqlite3.h>

#include "base/error.h"
#include "base/file.h"
#include "catalog/sql_database.h"

namespace meltrun::catalog {
namespace {

class Sqlite final : public SqlDatabase {
 public:
  explicit Sqlite(std::filesystem::path path) : path_(std::move(path)) {}

  Result Execute(const std::string& statement, const Values& parameters) override {
    if (!connection_) Connect();
    sqlite3_stmt* raw = nullptr;
    Require(sqlite3_prepare_v2(connection_.get(), statement.c_str(), -1, &raw, nullptr) == SQLITE_OK);
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> prepared(raw, sqlite3_finalize);
    for (int number = 1; const auto& value : parameters) {
      const int slot = sqlite3_bind_parameter_index(raw, fmt::format("${}", number++).c_str());
      Require(sqlite3_bind_text(raw, slot, value ? value->c_str() : nullptr, -1, SQLITE_STATIC) == SQLITE_OK);
    }
    Result result;
    int status = sqlite3_step(raw);
    for (; status == SQLITE_ROW; status = sqlite3_step(raw)) {
      Values& row = result.rows.emplace_back(sqlite3_column_count(raw));
      for (int i = 0; i < std::ssize(row); ++i) {
        if (const unsigned char* text = sqlite3_column_text(raw, i)) row[i] = reinterpret_cast<const char*>(text);
      }
    }
    Require(status == SQLITE_DONE);
    result.changed_rows = sqlite3_changes(connection_.get());
    return result;
  }

  std::vector<Values> ColumnsOf(const std::string& table) override {
    if (!connection_ && !std::filesystem::exists(path_)) return {};
    return Execute("SELECT name FROM pragma_table_info($1)", {table}).rows;
  }

  // A transaction that began by reading would fail at once, not wait, if another process wrote meanwhile.
  void BeginWriting() override { Execute("BEGIN IMMEDIATE", {}); }

 private:
  void Connect() {
    constexpr int kBusyTimeoutMs = 60'000;
    CreateFolders(path_.parent_path());
    sqlite3* raw = nullptr;
    const int status = sqlite3_open(path_.c_str(), &raw);
    connection_.reset(raw);
    Require(status == SQLITE_OK);
    sqlite3_busy_timeout(raw, kBusyTimeoutMs);
    // Without syncing the journal's removal, a power cut could undo a commit that was reported.
    Execute("PRAGMA synchronous = EXTRA", {});
  }

  void Require(bool succeeded) const {
    if (succeeded) return;
    throw Error(fmt::format("catalog {}: {}", path_.native(), sqlite3_errmsg(connection_.get())),
                "Check --catalog and --warehouse, the file's permissions and the free space on its disk.");
  }

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> connection_{nullptr, sqlite3_close};
};

}  // namespace

std::unique_ptr<SqlDatabase> OpenSqlite(const std::filesystem::path& path) {
  return std::make_unique<Sqlite>(std::filesystem::absolute(path));
}

}  // namespace meltrun::catalog
