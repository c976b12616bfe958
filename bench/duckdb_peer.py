"""python -m bench.duckdb_peer QUERY: runs it, and prints its rows and the CPU time of the query alone."""

import json
import sys
import time

import duckdb

connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute("SET enable_progress_bar = false")
start = time.process_time()
rows = connection.execute(sys.argv[1]).fetchall()
print(json.dumps({"cpu_seconds": time.process_time() - start, "rows": rows, "version": duckdb.__version__}))
