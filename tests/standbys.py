"""A PostgreSQL server with a streaming standby."""

import signal
import subprocess
from contextlib import ExitStack, contextmanager

import servers
from databases import Database
from harness import TIMEOUT_S, eventually

STANDBY_SLOT = "standby"


class Pair:
    """`primary` and `standby` are the same database on each. With 17 or later, the standby syncs failover slots."""

    def __init__(self, meltrun, folders, stack):
        self.ending_primary = stack.enter_context(ExitStack())
        first = self.ending_primary.enter_context(servers.postgres(folders.mktemp("primary"), stop=signal.SIGQUIT))
        self.primary = Database(meltrun, first.new_database())
        folder = folders.mktemp("standby")
        backup = [
            servers.postgres_program("pg_basebackup"),
            "-D",
            "data",
            "-RC",
            "-S",
            STANDBY_SLOT,
            "-c",
            "fast",
            "-N",
        ]
        subprocess.run(
            servers.unprivileged(*backup, "-d", first.url("postgres")), cwd=folder, check=True, timeout=TIMEOUT_S
        )
        syncing = ["--sync_replication_slots=on"] if servers.postgres_version() >= 17 else []
        second = stack.enter_context(servers.postgres(folder, "--hot_standby_feedback=on", *syncing))
        self.standby = Database(meltrun, second.url(self.primary.name))
        self.both = second.url(self.primary.name).replace(
            f":{second.port}/", f":{second.port},{servers.HOST}:{first.port}/"
        )

    def await_replay(self):
        end = self.primary.log_end()
        eventually(lambda: self.standby.value("SELECT (pg_last_wal_replay_lsn() - '0/0')::int8") >= end)

    def sync_slots(self):
        """A standby keeps a slot only once the primary's has moved past what the standby has vacuumed."""

        def is_synced():
            self.primary.run("SELECT pg_current_xact_id()::text, pg_log_standby_snapshot()")
            self.await_replay()
            self.standby.run("SELECT pg_reload_conf()")  # Wakes the worker that syncs.
            return self.standby.run("SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary")

        eventually(is_synced)

    def fail_over(self):
        self.ending_primary.close()
        assert self.standby.value("SELECT pg_promote()")


@contextmanager
def pair(meltrun, folders):
    with ExitStack() as stack:
        yield Pair(meltrun, folders, stack)
        meltrun.kill_services()
