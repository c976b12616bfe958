#pragma once

#include <simdjson.h>

#include <algorithm>
#include <cstring>
#include <string_view>

namespace meltrun::ingest {

// Compares member names in a JSON record with one fixed name, which must outlive it. Records are padded, so a name of
// up to 16 bytes takes just one masked load.
class NameMatcher {
 public:
  explicit NameMatcher(std::string_view name = "") : name_(name) {
    const size_t size = std::min(name.size(), sizeof start_);
    std::memcpy(&start_, name.begin(), size);
    std::memset(&mask_, 0xff, size);
  }

  bool operator()(std::string_view in_record) const {
    __uint128_t start = 0;
    std::memcpy(&start, in_record.begin(), sizeof start);
    return in_record.size() == name_.size() && (start & mask_) == start_ &&
           (name_.size() <= sizeof start || in_record == name_);
  }

 private:
  __uint128_t start_ = 0;
  __uint128_t mask_ = 0;
  std::string_view name_;
};

// Finds the member `name` of `object`, or returns false if there is none. Any other failure throws, because it leaves
// the document in a state in which it must not be used again.
inline bool SeekMember(simdjson::ondemand::object& object, std::string_view name, simdjson::ondemand::value& found) {
  const simdjson::error_code error = object[name].get(found);
  if (error != simdjson::SUCCESS && error != simdjson::NO_SUCH_FIELD) throw simdjson::simdjson_error(error);
  return error == simdjson::SUCCESS;
}

// The members of a JSON object, in order.
//
// This does what a range-for over the object does, on the iterator underneath. The range-for builds every member inside
// nested result structs, and copying those stalls the processor: parsing Debezium events took twice as long with it.
class Members : private simdjson::ondemand::object {
 public:
  using Value = simdjson::ondemand::value;

  explicit Members(const object& members) : object(members) {}

  // Calls `visit(name, value)`. The name still has its escapes, and the value is skipped if it is left unread.
  template <class Visit>
  void ForEach(Visit visit) {
    while (iter.is_open()) {
      const char* name = iter.field_key().value().raw();
      const char* name_end = reinterpret_cast<const char*>(iter.json_iter().peek());
      Require(iter.field_value());
      while (*name_end != '"') --name_end;
      Child child(iter.child());
      visit(std::string_view(name, name_end), static_cast<Value&>(child));
      Require(iter.skip_child());
      iter.has_next_field().value();
    }
  }

  // Resolves the escapes in a name that ForEach gave. Call it at most once for each member.
  std::string_view Unescaped(std::string_view name) {
    if (!name.contains('\\')) return name;
    return iter.json_iter().unescape(reinterpret_cast<const uint8_t*>(name.begin()), /*allow_replacement=*/false);
  }

 private:
  struct Child : Value {
    explicit Child(const simdjson::ondemand::value_iterator& position) : Value(position) {}
  };

  static void Require(simdjson::error_code error) {
    if (error != simdjson::SUCCESS) [[unlikely]]
      throw simdjson::simdjson_error(error);
  }
};

}  // namespace meltrun::ingest
