"""Random histories of a table, written by Spark and Iceberg's Java library."""

import datetime
import decimal
import itertools
import math
import random
import uuid

import pyarrow
from pyiceberg import types
from pyiceberg.schema import Schema
from pyspark.sql.pandas.types import to_arrow_schema

from peers import plain

PRIMITIVES = ["boolean", "int", "long", "float", "double", "decimal(7,2)", "decimal(16,0)", "decimal(30,10)", "date"]
PRIMITIVES += ["timestamp", "timestamptz", "string", "uuid", "binary", "fixed[3]"]
NESTED = [
    "struct<a: int, b: string, c: struct<d: float, e: date>>",
    "array<int>",
    "array<struct<a: decimal(9,1), b: array<string>>>",
    "map<string, struct<a: int, b: timestamp>>",
    "map<int, double>",
]
SPREAD = 200
EPOCH = datetime.datetime(1970, 1, 1)


def primitive(kind, n):
    """Grows with n, from -SPREAD to SPREAD. Those near the ends are the awkward values of the type."""
    match kind:
        case types.BooleanType():
            return n > 0
        case types.IntegerType() | types.LongType():
            return min(n * (kind.max + 1) // SPREAD, kind.max)
        case types.FloatType() | types.DoubleType():
            return {-SPREAD: -math.inf, -1: -0.0, SPREAD - 1: math.inf, SPREAD: math.nan}.get(n, n / 4)
        case types.DecimalType():
            return decimal.Decimal(f"{n**3 * 10**kind.precision // (SPREAD**3 + SPREAD**2)}e-{kind.scale}")
        case types.DateType():
            return EPOCH.date() + datetime.timedelta(days=n**3 // 12)
        case types.TimestampType():
            return EPOCH + datetime.timedelta(microseconds=n**7 * 3)
        case types.TimestamptzType():
            return primitive(types.TimestampType(), n).replace(tzinfo=datetime.UTC)
        case types.StringType():
            return (
                "" if n == -SPREAD else f"{'azü€😀'[(n + SPREAD) // 81]}{n + SPREAD:03}" + "\U0010ffff long" * (n % 5)
            )
        case types.UUIDType():
            half = (n + SPREAD) * (2**64 - 1) // (2 * SPREAD)
            return str(uuid.UUID(int=half << 64 | half))
        case types.FixedType():
            return ((n + SPREAD) * (2**24 - 1) // (2 * SPREAD)).to_bytes(3)
        case types.BinaryType():
            return primitive(types.FixedType(3), n) * (n % 8)


def members(kind, path=(), repeated=True):
    """The path and field of each member of a struct, at any depth, and in lists and maps if `repeated`."""
    match kind:
        case types.StructType():
            for field in kind.fields:
                yield ".".join([*path, field.name]), field
                yield from members(field.field_type, (*path, field.name), repeated)
        case types.ListType() if repeated:
            yield from members(kind.element_type, (*path, "element"))
        case types.MapType() if repeated:
            yield from members(kind.value_type, (*path, "value"))


def leaves(struct):
    return {path: field for path, field in members(struct, repeated=False) if field.field_type.is_primitive}


def is_coarse(field):
    """Such a column has few values, so it can be partitioned by."""
    return field.field_id % 3 == 0


class History:
    def __init__(self, session, deletes, seed):
        self.session, self.deletes, self.iceberg = session, deletes, session._jvm.org.apache.iceberg
        self.rng = random.Random(seed)
        self.name = f"default_iceberg.histories.seed{seed}"
        self.version = seed % 3 + 1
        self.numbers = itertools.count()
        self.next_id = 0
        self.coarse = [self.rng.choice([-SPREAD, -1, 0, SPREAD]), *self.rng.sample(range(-SPREAD, SPREAD), 2)]
        self.dropped = []
        self.keys = set()  # The ids of fields that equality deletes have used.
        self.sources = set()  # The same for partitioning.

        options = f"TBLPROPERTIES ('format-version' = {self.version})"
        self.sql(f"CREATE TABLE {self.name} (id INT NOT NULL) USING iceberg {options}")
        self.table = self.iceberg.spark.Spark3Util.loadIcebergTable(session._jsparkSession, self.name)
        update = self.table.updateSchema()
        for kind in self.rng.sample(PRIMITIVES + NESTED, len(PRIMITIVES + NESTED)):
            update.addColumn(self.new_name(), self.java_type(kind))
        update.commit()
        self.run()

    def run(self):
        """Takes each kind of step in a random order, and prints it for when a test fails."""
        changes = [self.append, self.delete, self.update, self.merge, self.delete_by_equality] * 2
        changes += [self.add_column, self.drop_column, self.rename_column, self.move_column, self.promote_column] * 2
        changes += [self.add_column, self.delete_by_equality, self.change_partitioning, self.change_partitioning]
        changes += [self.change_order, self.rewrite, self.roll_back, self.tag, self.branch]
        self.rng.shuffle(changes)
        changes.insert(self.rng.randrange(len(changes) // 3), self.upgrade if self.version == 1 else self.tag)
        changes.insert(self.rng.randrange(len(changes) // 2, len(changes)), self.upgrade)
        first = [self.change_partitioning] * self.rng.randrange(2)
        for step in [*first, self.append, *changes]:
            print(step.__name__)
            self.change_properties()
            step()
            self.table.refresh()

    def sql(self, statement):
        print("   ", statement)
        self.session.sql(statement)

    def new_name(self):
        return f"c{next(self.numbers)}"

    def java_type(self, name):
        if name in NESTED:
            struct = self.session._jvm.org.apache.spark.sql.types.StructType.fromDDL(f"c {name}")
            return self.iceberg.spark.SparkSchemaUtil.convert(struct).findType("c")
        return self.iceberg.types.Types.fromPrimitiveString(name)

    def struct(self, schema=None):
        return Schema.model_validate_json(self.iceberg.SchemaParser.toJson(schema or self.table.schema())).as_struct()

    def snapshots(self):
        return [snapshot.snapshotId() for snapshot in self.table.snapshots()]

    def layout_sources(self):
        return {field.sourceId() for field in [*self.table.spec().fields(), *self.table.sortOrder().fields()]}

    def any_member(self, wanted=lambda path, field: True):
        """Prefers the fields that old files depend on."""
        found = [member for member in members(self.struct()) if member[0] != "id" and wanted(*member)]
        return self.rng.choices(found, [10 if field.field_id in self.keys | self.sources else 1 for _, field in found])[
            0
        ]

    def change_properties(self):
        choices = {
            "write.format.default": ["parquet", "parquet", "avro"],
            "write.delete.format.default": ["parquet", "avro"],
            "write.parquet.compression-codec": ["uncompressed", "snappy", "gzip", "zstd", "lz4_raw"],
            "write.avro.compression-codec": ["uncompressed", "snappy", "gzip", "zstd"],
            "write.manifest.compression-codec": ["uncompressed", "snappy", "gzip", "zstd"],
            "write.parquet.row-group-size-bytes": [1000, 20_000, 1_000_000],
            "write.parquet.row-group-check-min-record-count": [10, 100],
            "write.parquet.page-size-bytes": [64, 100_000],
            "write.parquet.page-row-limit": [3, 16, 1000],
            "write.parquet.page-version": ["v1", "v2"],
            "write.parquet.dict-size-bytes": [100, 100_000],
            "parquet.enable.dictionary": ["true", "true", "false"],
            "write.metadata.metrics.default": ["none", "counts", "truncate(2)", "truncate(16)", "full", "full"],
            "write.delete.granularity": ["file", "partition"],
            "write.spark.fanout.enabled": ["true"],  # Or a rewrite into a new partitioning fails.
            "commit.manifest.min-count-to-merge": [2, 100],
        }
        modes = ["copy-on-write"] + ["merge-on-read"] * 3 * (self.version > 1)
        choices |= {f"write.{command}.mode": modes for command in ("delete", "update", "merge")}
        update = self.table.updateProperties()
        for name, values in choices.items():
            update.set(name, str(self.rng.choice(values)))
        update.commit()

    def value(self, field, n, nulls):
        if field.optional and self.rng.random() < nulls:
            return None
        kind, count = field.field_type, self.rng.randrange(4)
        match kind:
            case types.StructType():
                return {member.name: self.value(member, n, nulls) for member in kind.fields}
            case types.ListType():
                return [self.value(kind.element_field, n, nulls) for _ in range(count)]
            case types.MapType():
                return [(primitive(kind.key_type, i), self.value(kind.value_field, n, nulls)) for i in range(count)]
        return primitive(kind, self.coarse[n // 50 % 3] if is_coarse(field) else n)

    def source(self, old_ids=()):
        """A view of random rows with those ids and new ones. Some columns are in order, so that bounds can prune."""
        first, self.next_id = self.next_id, self.next_id + self.rng.choice([5, 150, 300] if self.next_id else [300])
        columns = {"id": [*old_ids, *range(first, self.next_id)]}
        for field in self.struct().fields:
            low, high = self.rng.choice([(-SPREAD, SPREAD), (-SPREAD, -SPREAD + 9), (-9, 9), (SPREAD - 40, SPREAD)])
            numbers = [self.rng.randint(low, high) for _ in columns["id"]]
            numbers = self.rng.choice([numbers, sorted(numbers), sorted(numbers)[::-1]])
            nulls = self.rng.choice([0, 0, 0.1, 0.1, 0.9, 1])
            columns.setdefault(field.name, [self.value(field, n, nulls) for n in numbers])
        rows = pyarrow.table(columns, to_arrow_schema(self.session.table(self.name).schema))
        self.session.createDataFrame(rows).coalesce(1).createOrReplaceTempView("source")
        return "source"

    def some_ids(self, count):
        return self.rng.sample(range(self.next_id), count)

    def some_rows(self):
        start = self.rng.randrange(self.next_id)
        return self.rng.choice([f"id % {self.rng.randint(5, 20)} = 1", f"id BETWEEN {start} AND {start + 60}"])

    def append(self):
        self.sql(f"INSERT INTO {self.name} SELECT * FROM {self.source()}")

    def delete(self):
        self.sql(f"DELETE FROM {self.name} WHERE {self.some_rows()}")

    def update(self):
        column = self.rng.choice([field.name for field in self.struct().fields if field.optional])
        self.sql(f"UPDATE {self.name} SET {column} = NULL WHERE {self.some_rows()}")

    def merge(self):
        self.sql(
            f"MERGE INTO {self.name} t USING {self.source(self.some_ids(40))} s ON t.id = s.id "
            "WHEN MATCHED AND s.id % 3 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )

    def delete_by_equality(self):
        if self.version == 1:
            return
        fields = leaves(self.struct())
        # The format forbids keys of the first two types, and Spark keeps only one key of the third from a file.
        allowed = [
            path for path, field in fields.items() if str(field.field_type) not in ("float", "double", "fixed[3]")
        ]
        keys = self.rng.sample(allowed, self.rng.randint(1, 3))
        with_id = self.rng.random() < 0.5
        keys = list(dict.fromkeys(keys + ["id"] * with_id))
        self.keys |= {fields[key].field_id for key in keys}
        spec = self.rng.choice([0, self.table.spec().specId(), self.rng.choice(sorted(self.table.specs()))])
        ids, upsert = tuple(self.some_ids(40 if with_id else 2)), self.rng.random() < 0.5
        print("   ", spec, keys, upsert, ids)
        # To Java, a key that is null differs from one whose struct is null.
        conditions = [f"id IN {ids}", *(f"{key} IS NOT NULL" for key in keys if "." in key)]
        rows = self.session.table(self.name).where(" AND ".join(conditions)).sort("id")
        self.deletes.byEquality(self.table, spec, keys, rows._jdf.collectAsList(), upsert)

    def add_column(self):
        structs = [path for path, field in members(self.struct()) if "." in path]
        parent = self.rng.choice([None, self.rng.choice(structs).rpartition(".")[0]])
        name, kind, default = self.new_name(), self.rng.choice(PRIMITIVES + NESTED), None
        if self.dropped and self.rng.random() < 0.5:
            old_parent, _, old_name = self.dropped.pop().rpartition(".")
            if not old_parent or self.table.schema().findField(old_parent):
                parent, name = old_parent or None, old_name
        if self.version == 3 and kind not in NESTED:
            value = primitive(types.IcebergType.model_validate(kind), self.rng.choice([-99, 0, 7, 150]))
            default = self.iceberg.expressions.Expressions.lit(value if isinstance(value, bytes) else plain(value))
        print("   ", parent, name, kind, default)
        self.table.updateSchema().addColumn(parent, name, self.java_type(kind), None, default).commit()

    def drop_column(self):
        paths, pinned = [path for path, _ in members(self.struct())], self.sources | self.layout_sources()

        def can_go(path, field):
            siblings = sum(other.rpartition(".")[0] == path.rpartition(".")[0] for other in paths)
            inside = {member.field_id for _, member in members(field.field_type)}
            return siblings > 1 and not pinned & {field.field_id, *inside}

        path, field = self.any_member(can_go)
        print("   ", path)
        self.table.updateSchema().deleteColumn(path).commit()
        if field.field_id not in self.keys:  # Spark cannot read if a dropped key's name is in use again.
            self.dropped.append(path)

    def drop_former_sources(self):
        """After this Spark can neither delete rows nor read older snapshots."""
        for field in self.struct().fields:
            if field.optional and field.field_id in self.sources - self.layout_sources():
                self.table.updateSchema().deleteColumn(field.name).commit()

    def rename_column(self):
        path, _ = self.any_member()
        print("   ", path)
        self.table.updateSchema().renameColumn(path, self.new_name()).commit()

    def move_column(self):
        path, _ = self.any_member()
        print("   ", path)
        self.table.updateSchema().moveFirst(path).commit()

    def promote_column(self):
        def wider(kind):
            if isinstance(kind, types.DecimalType) and kind.precision < 38:
                return f"decimal({min(kind.precision + 8, 38)},{kind.scale})"
            return {"int": "long", "float": "double"}.get(str(kind))

        path, field = self.any_member(lambda _, field: wider(field.field_type))
        print("   ", path, field.field_type)
        self.table.updateSchema().updateColumn(path, self.java_type(wider(field.field_type))).commit()

    def change_partitioning(self):
        """Adds, drops or replaces a field."""
        fields = [field for field in self.table.spec().fields() if not field.transform().isVoid()]
        path, source = self.rng.choice(
            [
                (path, field)
                for path, field in leaves(self.struct()).items()
                if (is_coarse(field) or path == "id") and all(field.field_id != old.sourceId() for old in fields)
            ]
        )
        names = ["identity", "bucket[3]", "truncate[2]", "year", "month", "day", "hour"]
        if path == "id":
            names = ["bucket[3]", "truncate[256]"]
        if isinstance(source.field_type, types.FixedType):
            names = ["bucket[3]"]  # Java puts a length before a fixed value in a manifest, which is not valid Avro.
        transforms = [self.iceberg.transforms.Transforms.fromString(name) for name in names]
        transform = self.rng.choice([t for t in transforms if t.canTransform(self.java_type(str(source.field_type)))])
        update = self.table.updateSpec()
        drops = len(fields) == 2 or (fields and self.rng.random() < 0.6)
        if drops:
            update.removeField(self.rng.choice(fields).name())
        if not drops or self.rng.random() < 0.6:
            update.addField(self.new_name(), self.iceberg.expressions.Expressions.transform(path, transform))
            self.sources.add(source.field_id)
        update.commit()
        print("   ", self.table.spec(), source.field_type)

    def change_order(self):
        path = self.rng.choice(list(leaves(self.struct())))
        self.sql(f"ALTER TABLE {self.name} WRITE ORDERED BY {path} {self.rng.choice(['ASC', 'DESC'])}")

    def rewrite(self):
        self.sql(
            f"CALL default_iceberg.system.rewrite_data_files('{self.name}', "
            f"where => 'id > {self.rng.randrange(self.next_id)}', options => map('rewrite-all', 'true'))"
        )

    def roll_back(self):
        self.table.manageSnapshots().setCurrentSnapshot(self.rng.choice(self.snapshots()[-3:])).commit()

    def tag(self):
        self.sql(f"ALTER TABLE {self.name} CREATE TAG {self.new_name()}")

    def branch(self):
        name = self.new_name()
        self.sql(f"ALTER TABLE {self.name} CREATE BRANCH {name}")
        self.sql(f"DELETE FROM {self.name}.branch_{name} WHERE {self.some_rows()}")

    def upgrade(self):
        self.version = min(self.version + 1, 3)
        self.table.updateProperties().set("format-version", str(self.version)).commit()
