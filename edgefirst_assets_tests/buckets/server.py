"""A real S3 server on loopback, with keys of its own."""

import contextlib
import json
import os
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from edgefirst_assets_tests.processes import running, wait_for, wait_until_gone

WEED = Path(__file__).parents[2] / ".venv-seaweedfs/bin/weed"
BUCKET = "footage"
_PARTS = ("master", "volume", "filer", "s3")


def _client(read_timeout):
    settings = Config(retries={"total_max_attempts": 4}, read_timeout=read_timeout)
    return botocore.session.Session().create_client("s3", config=settings)


class Server:
    def __init__(self, folder):
        self.folder, self._stack = folder, contextlib.ExitStack()
        with contextlib.ExitStack() as probes:
            ports = [
                probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for _ in range(8)
            ]
        flags = [f"-{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]
        self._ports = dict(zip(flags, ports, strict=True))
        self.port = self._ports["-s3.port"]
        self._keys = {"accessKey": secrets.token_hex(8), "secretKey": secrets.token_hex(16)}
        identity = {
            "name": "test",
            "credentials": [self._keys],
            "actions": ["Admin", "Read", "List", "Write"],
        }
        (folder / "keys.json").write_text(json.dumps({"identities": [identity]}))
        self.variables = {
            "AWS_ACCESS_KEY_ID": self._keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": self._keys["secretKey"],
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    @contextlib.contextmanager
    def serving(self):
        """Meanwhile every S3 client of this process and its children knows this server, and no other."""
        before = dict(os.environ)
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            del os.environ[name]
        os.environ.update(self.variables)
        # An upload that timed out may still land, and replace a later one. So only the probe gives up.
        self.client, self._probe = _client(read_timeout=300), _client(read_timeout=5)
        try:
            self.start()
            yield self
        finally:
            self.kill()
            os.environ.clear()
            os.environ.update(before)

    def start(self):
        command = [
            *(WEED, f"-logdir={self.folder}", "server", "-s3", "-dir=.", "-s3.config=keys.json"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.electionTimeout=1s"),
            *("-master.volumeSizeLimitMB=1000", "-volume.max=30", "-volume.preStopSeconds=0"),
            *(f"{flag}={port}" for flag, port in self._ports.items()),
        ]
        self.process = self._stack.enter_context(running(command, self.folder, self.folder / "log"))
        wait_for(self._takes_writes, "the S3 server")

    def kill(self):
        self.process.kill()
        wait_until_gone([self.process], 10)
        self._stack.close()

    def _takes_writes(self):
        with contextlib.suppress(BotoCoreError, ClientError):
            if not self._probe.list_buckets()["Buckets"]:
                self._probe.create_bucket(Bucket=BUCKET)
            self._probe.put_object(Bucket=BUCKET, Key="probe", Body=bytes(10_000))
            return self._probe.get_object(Bucket=BUCKET, Key="probe")["Body"].read()
        return False

    def put(self, key, content):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)


class Mirror:
    """Uploads a folder's changes, as `aws s3 sync --delete` does."""

    def __init__(self, server, folder):
        self.server, self.folder, self.prefix, self._sent = server, folder, secrets.token_hex(4), {}
        self.url = f"s3://{BUCKET}/{self.prefix}"

    def sync(self):
        files = {
            f"{self.prefix}/{path.relative_to(self.folder).as_posix()}": path
            for path in self.folder.rglob("*")
            if path.is_file()
        }
        times = {key: path.stat().st_ctime_ns for key, path in files.items()}
        with ThreadPoolExecutor(4) as threads:
            changed = [key for key in files if self._sent.get(key) != times[key]]
            list(threads.map(lambda key: self.server.put(key, files[key].read_bytes()), changed))
        for key in self._sent.keys() - files.keys():
            self.server.client.delete_object(Bucket=BUCKET, Key=key)
        self._sent = times
