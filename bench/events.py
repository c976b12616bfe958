"""python -m bench.events COUNT FILE: Debezium events for a PostgreSQL table of ten columns.

Half are inserts, 45% are updates of random keys and 5% are deletes. As with PostgreSQL's default replica identity,
only a delete has an old row, and only its key is set there.
"""

import random
import sys
from collections.abc import Iterator

COLUMNS = {
    "id": "BIGINT",
    "customer_id": "BIGINT",
    "status": "VARCHAR",
    "country": "VARCHAR",
    "quantity": "BIGINT",
    "price": "DOUBLE",
    "is_gift": "BOOLEAN",
    "note": "VARCHAR",
    "created_at": "BIGINT",
    "updated_at": "BIGINT",
}
STATUSES = ["placed", "paid", "shipped", "delivered", "returned"]
COUNTRIES = ["BR", "CA", "DE", "ES", "FR", "GB", "IN", "IT", "JP", "MX", "NG", "US"]
WORDS = ["leave", "at", "door", "call", "before", "noon", "fragile", "gift", "wrap", "second", "floor", "ring", "twice"]
START_US = 1_704_067_200_000_000


def events(count: int) -> Iterator[str]:
    rng = random.Random(1)
    live: list[int] = []
    last_id = 0
    for number in range(count):
        now_us = START_US + number * 1_000 + rng.randrange(1_000)
        roll = rng.random()
        if roll < 0.5 or not live:
            last_id += 1
            live.append(last_id)
            op, key = "c", last_id
        else:
            slot = rng.randrange(len(live))
            op, key = "u" if roll < 0.95 else "d", live[slot]
        if op == "d":
            live[slot] = live[-1]
            live.pop()
            before = "{" + ",".join(f'"{name}":{key if name == "id" else "null"}' for name in COLUMNS) + "}"
            after = "null"
        else:
            before = "null"
            after = (
                f'{{"id":{key},"customer_id":{rng.randrange(1_000_000)},"status":"{rng.choice(STATUSES)}",'
                f'"country":"{rng.choice(COUNTRIES)}","quantity":{rng.randint(1, 20)},'
                f'"price":{rng.randrange(100, 50_000) / 100},"is_gift":{"true" if rng.random() < 0.1 else "false"},'
                f'"note":"{" ".join(rng.choices(WORDS, k=4))} {rng.getrandbits(48):012x}",'
                f'"created_at":{START_US + key * 2_000},"updated_at":{now_us}}}'
            )
        lsn = 24_000_000 + number * 136
        yield (
            f'{{"before":{before},"after":{after},"source":{{"version":"3.0.8.Final","connector":"postgresql",'
            f'"name":"shop","ts_ms":{now_us // 1000},"snapshot":"false","db":"shop",'
            f'"sequence":"[\\"{lsn - 136}\\",\\"{lsn}\\"]","schema":"public","table":"orders",'
            f'"txId":{700 + number},"lsn":{lsn},"xmin":null}},"transaction":null,"op":"{op}",'
            f'"ts_ms":{now_us // 1000 + 3}}}\n'
        )


if __name__ == "__main__":
    with open(sys.argv[2], "w") as file:
        file.writelines(events(int(sys.argv[1])))
