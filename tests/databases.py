"""Databases that evaluate an expression for each row of a DataFrame.

The servers are started for the tests, in a temporary folder, and listen only on a unix socket there.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from glob import glob

import duckdb
import pandas as pd
import pytest

PATIENCE = 120  # seconds for a server to start
# Debian keeps the servers off an ordinary user's path.
SEARCH_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *glob("/usr/lib/postgresql/*/bin")])
ENVIRONMENT = {"PATH": SEARCH_PATH, "LC_ALL": "C.UTF-8"}  # none of the user's settings can name another server


def in_sqlite(expression, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.reset_index(drop=True).to_sql("t", database, index_label="position")
        return [value for (value,) in database.execute(f"SELECT {expression} FROM t ORDER BY position")]


def in_duckdb(expression, X):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("t", X.assign(row=range(len(X))))
        return [value for (value,) in database.execute(f'SELECT {expression} FROM t ORDER BY "row"').fetchall()]


@contextmanager
def postgresql():
    initdb, server, client = programs("initdb", "postgres", "psql")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        call([initdb, "-D", folder, "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync"], user=user, cwd=folder)
        start = [server, "-D", folder, "-k", folder, "-c", "listen_addresses=", "-c", "fsync=off"]
        connect = [client, "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", folder, "-U", "tester", "postgres"]
        types = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "m": "INTERVAL"}

        def run(expression, X):
            table = load(X, types | {"zoned": "TIMESTAMPTZ"}, '"', lambda text: f"$text${text}$text$")
            return rows(call(connect, f"{table} SELECT json_build_array({expression}) FROM t ORDER BY place;"))

        with serving(start, connect, user=user, cwd=folder):
            yield run


@contextmanager
def mysql(server_name, client_name):
    server, client = programs(server_name, client_name)
    is_mariadb = "MariaDB" in call([server, "--no-defaults", "--version"])
    if is_mariadb != (server_name == "mariadbd"):
        pytest.skip(f"{server_name} is only another name for MariaDB")
    with tempfile.TemporaryDirectory() as folder:
        socket = f"--socket={folder}/socket"
        start = [server, "--no-defaults", f"--datadir={folder}", *["--user=root"] * (os.geteuid() == 0)]
        if not is_mariadb:
            call([*start, "--initialize-insecure"])
        start += [socket, "--skip-networking", "--skip-grant-tables" if is_mariadb else "--mysqlx=OFF"]
        connect = [client, "--no-defaults", "--protocol=socket", socket, "--user=root", "-BNr", "--comments"]
        connect += ["--default-character-set=utf8mb4"]
        types = {"f": "DOUBLE", "i": "BIGINT", "b": "BOOLEAN", "M": "DATETIME(6)"}

        def run(expression, X):
            table = load(X, types, "`", lambda text: f"_utf8mb4 X'{text.encode().hex()}'")
            return rows(call([*connect, "tests"], f"{table} SELECT JSON_ARRAY({expression}) FROM t ORDER BY place;"))

        with serving(start, connect):
            call(connect, "CREATE DATABASE tests CHARACTER SET utf8mb4;")
            yield run


def programs(*names):
    found = [shutil.which(name, path=SEARCH_PATH) for name in names]
    if not all(found):
        pytest.skip(f"needs {', '.join(names)}")
    return found


def call(command, script="", **options):
    done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8", env=ENVIRONMENT, **options)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout


@contextmanager
def serving(start, connect, **options):
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(start, stdout=log, stderr=log, env=ENVIRONMENT, **options)
        try:
            deadline = time.monotonic() + PATIENCE
            while subprocess.run(connect, input=b"SELECT 1;", capture_output=True, env=ENVIRONMENT).returncode:
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"The server did not start:\n{log.read()}")
                time.sleep(0.1)
            yield
        finally:
            server.terminate()
            server.wait()


def load(X, types, quote, spell):
    """Statements that make the table `t`. Every value goes as text, which shares no code with the export."""
    X = X.assign(place=range(len(X)))
    columns = [f"{quote}{name.replace(quote, 2 * quote)}{quote} {types.get(sort(X[name]), 'TEXT')}" for name in X]
    cells = [[cell(value, spell) for value in row] for row in zip(*(X[name].tolist() for name in X), strict=True)]
    values = ", ".join(f"({', '.join(row)})" for row in cells)
    return f"CREATE TEMPORARY TABLE t ({', '.join(columns)}); INSERT INTO t VALUES {values};"


def sort(values):
    dtype = values.dtype.categories.dtype if values.dtype == "category" else values.dtype
    return "zoned" if getattr(dtype, "tz", None) else dtype.kind


def cell(value, spell):
    if pd.isna(value):
        return "NULL"
    if isinstance(value, pd.Timedelta):
        return spell(f"{value.total_seconds():f} seconds")
    return spell(str(int(value) if isinstance(value, bool) else value))


def rows(printed):
    return [json.loads(line)[0] for line in printed.split("\n") if line]
