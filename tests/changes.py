"""Debezium events, and the obvious model of what they leave."""

import base64
import random

from harness import unordered


def event(op, after=None, before=None):
    return {"before": before, "after": after, "source": {"connector": "postgresql"}, "op": op}


def create(**row):
    return event("c", row)


def update(**row):
    return event("u", row)


def delete(**row):
    return event("d", before=row)


def field(name, kind, logical=None, **more):
    return {"type": kind, "optional": True, "field": name, **({"name": logical} if logical else {}), **more}


def decimal_field(name, precision, scale):
    parameters = {"scale": str(scale), "connect.decimal.precision": str(precision)}
    return field(name, "bytes", "org.apache.kafka.connect.data.Decimal", parameters=parameters)


def unscaled(number):
    return base64.b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def with_schema(fields, payload):
    images = [field(name, "struct", fields=fields) for name in ("before", "after")]
    return {"schema": {"type": "struct", "fields": [*images, field("op", "string")]}, "payload": payload}


def replay(events, key=("id",)):
    table = {}
    for one in events:
        if one["op"] == "t":
            table.clear()
        if one["before"]:
            table.pop(tuple(one["before"][name] for name in key), None)
        if one["after"]:
            table[tuple(one["after"][name] for name in key)] = one["after"]
    return unordered(table.values())


SHOP_SCHEMA = "id long, price decimal(10,2), placed_at timestamptz"


def shop_events(seed, count, keys):
    """Rows move between partitions, keys change, and deletes carry only the key."""
    rng = random.Random(seed)
    events = []
    for _ in range(count):
        row = {
            "id": rng.randrange(keys),
            "region": rng.choice(["north", "süd/west", "", None]),
            "quantity": rng.choice([None, rng.randrange(-5, 1000)]) if events else 1,
            "price": f"{rng.randrange(-999, 99999) / 100:.2f}",
            "placed_at": f"{rng.choice(['1969-12-31', '2024-02-29'])}T23:{rng.randrange(60):02}:00.000001+00:00",
        }
        roll = rng.random()
        if roll < 0.15 and events:
            events.append(delete(id=row["id"]))
        elif roll < 0.2 and events:
            events.append(event("u", row, before={"id": rng.randrange(keys)}))
        else:
            events.append(event(rng.choice("cur"), row))
    return events
