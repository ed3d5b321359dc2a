import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "s3cret-w0rd"


@pytest.fixture(scope="session")
def postgres():
    """The URL of a throwaway server. CI sets REQUIRE_POSTGRES, so that nothing skips there."""
    if shutil.which("initdb") is None:
        absent = pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip
        absent("PostgreSQL's initdb is not on PATH")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(*command):
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        login = ["-U", "ann", "--pwfile=password", "-A", "scram-sha-256"]
        run("initdb", "-D", "data", "-E", "UTF8", "--no-locale", "--no-sync", *login)
        settings = f"-F -h 127.0.0.1 -p {port} -k ''"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "start")
        try:
            yield f"postgresql+psycopg://ann:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")
