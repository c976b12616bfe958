#include "base/error.h"

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <vector>

namespace meltrun {
namespace {

ErrorKind KindThrownBy(const std::function<void()>& work) {
  try {
    At("line 1", work);
  } catch (const Error& error) {
    return error.kind();
  }
  return ErrorKind::kUsage;
}

TEST(Errors, FailuresOfTheProgramOrTheMachineAreInternal) {
  EXPECT_EQ(KindThrownBy([] { Invariant(false); }), ErrorKind::kInternal);
  EXPECT_EQ(KindThrownBy([] { throw std::bad_alloc(); }), ErrorKind::kInternal);
  EXPECT_EQ(KindThrownBy([] { throw std::out_of_range("vector::at"); }), ErrorKind::kInternal);
  EXPECT_EQ(KindThrownBy([] { throw std::bad_optional_access(); }), ErrorKind::kInternal);
  EXPECT_EQ(KindThrownBy([] { Check(arrow::Status::OutOfMemory("malloc")); }), ErrorKind::kInternal);
  errno = ENOSPC;
  EXPECT_EQ(Error::System("write", "spill").kind(), ErrorKind::kInternal);
}

TEST(Errors, BadInputIsNotInternal) {
  EXPECT_EQ(KindThrownBy([] { throw Error("not a number"); }), ErrorKind::kFailed);
  EXPECT_EQ(KindThrownBy([] { throw std::runtime_error("a parser's complaint"); }), ErrorKind::kFailed);
  EXPECT_EQ(KindThrownBy([] { Check(arrow::Status::Invalid("not UTF-8")); }), ErrorKind::kFailed);
}

}  // namespace
}  // namespace meltrun
