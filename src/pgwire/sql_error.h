#pragma once

#include "base/error.h"

namespace meltrun::pgwire {

// The SQLSTATE codes that meltrun sends, named as in the appendix "Error Codes" of PostgreSQL's manual.
namespace state {
inline constexpr const char* kProtocolViolation = "08P01";
inline constexpr const char* kFeatureNotSupported = "0A000";
inline constexpr const char* kDatetimeFieldOverflow = "22008";
inline constexpr const char* kCharacterNotInRepertoire = "22021";
inline constexpr const char* kInvalidParameterValue = "22023";
inline constexpr const char* kInvalidTextRepresentation = "22P02";
inline constexpr const char* kInvalidBinaryRepresentation = "22P03";
inline constexpr const char* kActiveTransaction = "25001";
inline constexpr const char* kReadOnlyTransaction = "25006";
inline constexpr const char* kNoActiveTransaction = "25P01";
inline constexpr const char* kInFailedTransaction = "25P02";
inline constexpr const char* kIdleInTransactionTimeout = "25P03";
inline constexpr const char* kInvalidStatementName = "26000";
inline constexpr const char* kInvalidAuthorization = "28000";
inline constexpr const char* kInvalidPassword = "28P01";
inline constexpr const char* kInvalidCursorName = "34000";
inline constexpr const char* kInvalidSavepoint = "3B001";
inline constexpr const char* kSerializationFailure = "40001";
inline constexpr const char* kInsufficientPrivilege = "42501";
inline constexpr const char* kSyntaxError = "42601";
inline constexpr const char* kUndefinedColumn = "42703";
inline constexpr const char* kUndefinedObject = "42704";
inline constexpr const char* kUndefinedTable = "42P01";
inline constexpr const char* kUndefinedParameter = "42P02";
inline constexpr const char* kDuplicateCursor = "42P03";
inline constexpr const char* kDuplicatePreparedStatement = "42P05";
inline constexpr const char* kOutOfMemory = "53200";
inline constexpr const char* kTooManyConnections = "53300";
inline constexpr const char* kProgramLimitExceeded = "54000";
inline constexpr const char* kCannotChangeParameter = "55P02";
inline constexpr const char* kQueryCanceled = "57014";
inline constexpr const char* kSystemError = "58000";
}  // namespace state

// The message by which drivers know that a statement has other columns now, and prepare it again.
inline constexpr const char* kColumnsChanged = "cached plan must not change result type";

// An Error with the SQLSTATE code by which a client's program tells what has happened.
class SqlError : public Error {
 public:
  SqlError(std::string code, const std::string& reason, std::string advice = {})
      : Error(reason, std::move(advice), code == state::kUndefinedTable ? ErrorKind::kNotFound : ErrorKind::kFailed),
        code_(std::move(code)) {}

  // Any exception as an SqlError.
  static SqlError From(const std::exception& exception) {
    if (const auto* error = dynamic_cast<const SqlError*>(&exception)) return *error;
    if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) return {state::kOutOfMemory, "out of memory"};
    const Error error = Error::From(exception);
    return {error.kind() == ErrorKind::kNotFound ? state::kUndefinedTable
            : error.kind() == ErrorKind::kDenied ? state::kInsufficientPrivilege
            : error.kind() == ErrorKind::kUsage  ? state::kInvalidParameterValue
                                                 : state::kSystemError,
            error.what(), error.hint()};
  }

  const std::string& code() const { return code_; }

 private:
  std::string code_;
};

}  // namespace meltrun::pgwire
