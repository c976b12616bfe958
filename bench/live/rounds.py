"""Counts a mirror's rounds of commits, so that a measurement can begin and end right after one."""

import time

from bench.live.deployment import Deployment
from bench.measure import TIMEOUT_S


class Rounds:
    """A mirror's changed tables commit together, so one table that always has changes shows every round."""

    def __init__(self, deployment: Deployment, busy_table: str) -> None:
        self.deployment, self.table = deployment, busy_table
        self.location = ""
        self.snapshots: set[int] = set()
        self.poll()

    def poll(self) -> int:
        """Returns the number of rounds since the last call. The optimizer's snapshots are not rounds."""
        location = self.deployment.locations(self.table)[self.table]
        if location == self.location:
            return 0
        self.location, known = location, len(self.snapshots)
        snapshots = self.deployment.read_metadata(location)["snapshots"]
        self.snapshots |= {one["snapshot-id"] for one in snapshots if one["summary"]["operation"] != "replace"}
        return len(self.snapshots) - known

    def wait(self, rounds: int = 1, seconds: float = 0) -> int:
        """Returns right after a round, once there have been so many rounds and seconds, with the number of rounds."""
        seen, earliest = 0, time.monotonic() + seconds

        def is_over() -> bool:
            nonlocal seen
            seen += (new := self.poll())
            return new > 0 and seen >= rounds and time.monotonic() >= earliest

        self.deployment.wait_until(is_over, seconds + TIMEOUT_S)
        return seen
