"""A throw-away PostgreSQL cluster, started from the installed programs."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


def find_initdb():
    on_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return shutil.which("initdb") or next(reversed(on_debian), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_url(unavailable):
    """The SQLAlchemy URL of a real, empty database that lasts for the test run."""
    if not (initdb := find_initdb()):
        unavailable("PostgreSQL is not installed")
    programs, port = Path(initdb).resolve().parent, free_port()
    # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="rowsight-postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb", "--no-sync", "--auth=trust", "--username=rowsight", "-E", "UTF8", "--locale=C"
        )
        options = f"-h 127.0.0.1 -p {port} -c fsync=off -c unix_socket_directories="
        run("pg_ctl", "start", "--wait", "--log=server.log", "-o", options)
        try:
            yield f"postgresql+psycopg://rowsight@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")
