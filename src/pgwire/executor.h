#pragma once

#include <map>

#include "pgwire/channel.h"
#include "pgwire/command.h"
#include "pgwire/result.h"
#include "pgwire/transaction.h"

namespace meltrun::pgwire {

// A prepared statement.
struct Statement {
  Command command;
  std::vector<Oid> parameter_types;
  // The columns that the client has been told of. It may rely on them whenever it runs the statement again.
  std::optional<std::vector<Column>> columns;
  Allowance::Reservation reservation;
};

// A statement with its parameters, which runs once. A cursor of DECLARE is a portal too.
struct Portal {
  std::shared_ptr<Statement> statement;
  std::vector<Parameter> parameters;
  RowFormat format;
  bool outlives_transaction = false;
  bool is_declared = false;        // Whether it comes from DECLARE.
  std::unique_ptr<Result> result;  // Null until the query starts.
  Allowance::Reservation reservation;
};

// Keeps one session's prepared statements, portals and transaction, and runs its commands. The answers go to the
// channel's output. A call that fails throws an SqlError.
class Executor {
 public:
  // `check` is called while a query waits, runs or is sent.
  Executor(Channel& channel, Backend& backend, Allowance& allowance, Settings settings, bool may_change_views,
           Backend::Check check);
  Executor(const Executor&) = delete;
  ~Executor();

  // The statement or portal without a name is replaced by the next one. Any other name must be free.
  std::shared_ptr<Statement> Prepare(const std::string& name, Command command, std::vector<Oid> parameter_types);
  std::shared_ptr<Portal> Bind(const std::string& name, Portal portal);
  std::shared_ptr<Statement> StatementNamed(const std::string& name) const;
  std::shared_ptr<Portal> PortalNamed(const std::string& name) const;
  void CloseStatement(const std::string& name) { statements_.erase(name); }
  void ClosePortal(const std::string& name) { portals_.erase(name); }

  // Returns the columns, and fills in the parameter types that the client has left open.
  const std::vector<Column>& Describe(Statement& statement);
  // Returns the columns, for which a query is started.
  std::vector<Column> Describe(Portal& portal);
  // Sends up to `rows_max` rows, and then how the command has ended.
  void Execute(Portal& portal, int64_t rows_max);
  // Ends what only lasts for one round of messages, unless a transaction is open.
  void EndRound();

  TransactionState& transaction() { return transaction_; }

 private:
  Query QueryOf(const Statement& statement, std::vector<Parameter> parameters) const;
  void Note(const Reply& reply);
  Result& Start(Portal& portal);
  Reply Show(const std::string& name, const RowFormat& format) const;
  Statement Instantiate(const Command& execute) const;
  int64_t SendRows(Result& result, int64_t rows_max, bool skips = false);
  std::string Run(Portal& portal);
  void Assign(const Command& command);
  void ChangeView(Portal& portal);
  std::string EndTransaction(const Command& command);
  void Declare(const Portal& portal);
  int64_t FetchFromCursor(const Portal& fetch);
  void RequireValid(Statement copy);
  void RequireUsable(const Command& command) const;
  void Warn(const char* code, const std::string& text);

  Channel& channel_;
  Backend& backend_;
  Allowance& allowance_;
  const bool may_change_views_;
  const Backend::Check check_;
  TransactionState transaction_;
  bool has_changed_views_ = false;  // In the open transaction.
  std::map<std::string, std::shared_ptr<Statement>> statements_;
  std::map<std::string, std::shared_ptr<Portal>> portals_;
};

}  // namespace meltrun::pgwire
