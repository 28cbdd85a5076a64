"""Real PostgreSQL and S3 servers on loopback, which a test can stop and start again."""

import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.support.processes import Process, eventually, free_port, require, running

DATABASE_PASSWORD = "s3cret-of-the-database"


class Postgres:
    def __init__(self, folder):
        debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
        self.programs = Path(
            require(shutil.which("pg_ctl", path=debian) or shutil.which("pg_ctl"), "PostgreSQL")
        ).parent
        self.folder, self.port = folder, free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        (folder / "password").write_text(DATABASE_PASSWORD)
        if self.user:
            shutil.chown(folder, self.user)
        self.run(
            "initdb",
            "--pgdata=db",
            "--username=rbm",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
        )

    def url(self, database="postgres"):
        return f"postgresql://rbm:{DATABASE_PASSWORD}@127.0.0.1:{self.port}/{database}"

    def run(self, program, *arguments):
        subprocess.run([self.programs / program, *arguments], cwd=self.folder, user=self.user, check=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "start", "--pgdata=db", "--log=log", "--options", options)

    def stop(self):
        self.run("pg_ctl", "stop", "--pgdata=db", "--mode=immediate")


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Seaweed(Process):
    def __init__(self, folder):
        weed = require(shutil.which("weed"), "SeaweedFS's `weed` on the PATH")
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        flags = [f"-{name}={port}" for name, port in ports.items()]
        flags += [
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-s3",
            "-s3.port.iceberg=0",
        ]
        flags += [
            "-master.volumeSizeLimitMB=64",
            "-volume.max=100",
            "-master.electionTimeout=1s",
            "-master.raftHashicorp",
        ]
        keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "s3cret-of-the-store"}
        super().__init__(folder, [weed, "server", f"-dir={folder}", *flags], **keys)
        self._filer = f"http://127.0.0.1:{ports['filer.port']}/buckets/rbm"
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        self.client_settings = keys | {
            "storage_url": "s3://rbm/service",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ALLOW_HTTP": "true",
        }

    def start(self):
        super().start()
        # Writing through the filer makes the bucket, and shows that there is a volume to write to.
        eventually(lambda: httpx.put(f"{self._filer}/probe", content=bytes(5000)).is_success, pause=0.2)
        eventually(lambda: httpx.get(self.client_settings["AWS_ENDPOINT_URL"]), pause=0.2)
        return self

    def files(self, folder):
        listing = httpx.get(f"{self._filer}/service/{folder}/", headers={"Accept": "application/json"})
        entries = listing.json()["Entries"] if listing.is_success else None
        return [Path(entry["FullPath"]).name for entry in entries or ()]


def seaweed(folder):
    return running(Seaweed(folder))


@contextmanager
def pgbouncer(database):
    """The URL of `database` through PgBouncer in transaction mode."""
    program = require(shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "PgBouncer")
    port, folder = free_port(), database.folder
    (folder / "users").write_text(f'"rbm" "{DATABASE_PASSWORD}"')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={database.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
        "server_round_robin = 1\n"  # so that each transaction gets another connection
    )
    with subprocess.Popen([program, "--quiet", "pgbouncer.ini"], cwd=folder, user=database.user) as process:
        try:
            yield database.url().replace(f":{database.port}/", f":{port}/")
        finally:
            process.kill()


@contextmanager
def mock_server(answer):
    """The URL of a server whose replies are `answer(request, body)`: a status, a body and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            status, body, *headers = answer(self, self.rfile.read(int(self.headers.get("content-length", 0))))
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                for header in headers:
                    self.send_header(*header)
                self.send_header("ETag", '"0"')
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
