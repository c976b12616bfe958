#pragma once

#include <deque>
#include <map>

#include "testing/support.h"

namespace meltrun::simulation {

// A database with three tables and a log of transactions, like PostgreSQL with one replication slot. A position in the
// log is a number of transactions.
class SourceDatabase {
 public:
  static constexpr size_t kTableCount = 3;
  static constexpr size_t kKeylessTable = 2;  // It seldom changes, and its mirror has no key.

  struct Row {
    int64_t id = 0;
    int64_t value = 0;
    std::string note;
  };
  using Table = std::map<int64_t, Row>;  // By id.

  // One entry of the log.
  struct Change {
    enum class Kind {
      kRow,       // An insert, an update or a delete.
      kTruncate,  // All rows are removed.
      kRewrite,   // All rows change, and the log does not say how. A mirror must copy the table again.
    };

    size_t table = 0;
    Kind kind = Kind::kRow;
    std::optional<Row> before;
    std::optional<Row> after;
    bool omits_note = false;  // Whether the note is unchanged and left out of the log, as a large value would be.
  };
  using Transaction = std::vector<Change>;

  int64_t end() const { return std::ssize(log_); }
  // The transaction that follows `position`.
  const Transaction& TransactionAt(int64_t position) const { return log_.at(position); }
  const Table& TableAt(size_t table, int64_t position) const { return versions_.at(position).at(table); }

  // Commits a random transaction, and returns how many changes it has. Some are too large for a writer's memory.
  int64_t Write(test::Dice& dice) {
    const int64_t count = dice.Below(6) == 0 ? 8 + dice.Below(6) : 1 + dice.Below(3);
    Begin();
    for (int64_t i = 0; i < count; ++i) log_.back().push_back(ChangeSomething(dice));
    return count;
  }

  // Returns a position to start a copy at. It writes to the log, so that the copy moves its table's position.
  int64_t StartCopy() {
    Begin();
    return end();
  }

  // The position up to which a read sees the transactions. As in PostgreSQL, the log may have some more.
  int64_t Visible(test::Dice& dice) { return visible_ = std::max(visible_, end() - dice.Among({0, 0, 1, 3})); }

  int64_t acknowledged = 0;  // The log before this position is discarded, so a new reader cannot start there.

 private:
  void Begin() {
    log_.emplace_back();
    versions_.push_back(versions_.back());
  }

  Change ChangeSomething(test::Dice& dice) {
    Change change{.table = dice.Below(10) == 0 ? kKeylessTable : dice.Among<size_t>({0, 0, 1})};
    Table& rows = versions_.back().at(change.table);
    if (dice.Below(30) == 0) {
      change.kind = dice.Among({Change::Kind::kTruncate, Change::Kind::kRewrite});
      if (change.kind == Change::Kind::kTruncate) rows.clear();
      for (Row& row : rows | std::views::values) row.note += "!";
      return change;
    }
    const int64_t id = dice.Below(change.table == kKeylessTable ? 2 : 8);
    if (const auto old = rows.extract(id)) change.before = old.mapped();
    if (change.before && dice.Below(4) == 0) return change;
    change.omits_note = change.before && change.table != kKeylessTable && dice.Below(2) == 0;
    const int64_t other_id = dice.Below(8);
    const int64_t new_id =
        change.before && dice.Below(3) == 0 && change.table != kKeylessTable && !rows.contains(other_id) ? other_id
                                                                                                         : id;
    change.after = rows[new_id] = {new_id, dice.Below(30),
                                   change.omits_note ? change.before->note : "note" + std::to_string(++notes_)};
    return change;
  }

  std::deque<Transaction> log_;
  std::deque<std::array<Table, kTableCount>> versions_{1};  // The tables at each position.
  int64_t notes_ = 0;
  int64_t visible_ = 0;
};

}  // namespace meltrun::simulation
