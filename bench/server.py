"""A `cubby serve` in a home of its own, used over HTTP on loopback."""

import contextlib
import http.client
import json
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class Server:
    def __init__(self, port: int, key: str, home: Path) -> None:
        self.home = home
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {key}"}

    def request(self, method: str, path: str, body: object = None) -> Any:
        encoded = None if body is None else json.dumps(body).encode()
        try:
            self._connection.request(method, path, encoded, self._headers)
            response = self._connection.getresponse()
        except OSError:
            self._connection.close()
            raise
        text = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {text.decode()}")
        return json.loads(text) if text else None

    def await_pool(self, size: int) -> None:
        while self.request("GET", "/healthz")["pool_ready"] < size:
            time.sleep(0.02)


class Session:
    def __init__(self, server: Server, image: str = "data") -> None:
        self._server = server
        self._path = (
            "/v1/sessions/" + server.request("POST", "/v1/sessions", {"image": image})["id"]
        )

    def run(self, code: str) -> str:
        execution = self._server.request("POST", self._path + "/execute", {"code": code})
        if execution["status"] != "ok":
            raise RuntimeError(f"the cell failed: {execution}")
        return str(execution["result"])

    def close(self) -> None:
        self._server.request("DELETE", self._path)


@contextlib.contextmanager
def serving(binary: str, pool: int) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = secrets.token_hex()
    # Beside the binary, since /tmp is often in memory.
    with tempfile.TemporaryDirectory(dir=Path(binary).resolve().parent) as directory:
        home = Path(directory)
        (home / "cubby.json").write_text(json.dumps({"pool": {"size": pool}}))
        command = [binary, "serve", f"--listen=127.0.0.1:{port}", f"--config={home}/cubby.json"]
        env = {**os.environ, "CUBBY_HOME": directory, "CUBBY_OPERATOR_KEY": key}
        with (
            (home / "log").open("w") as log,
            subprocess.Popen(
                [*command, "--allow-unenforced-limits"], env=env, stderr=log
            ) as process,
        ):
            try:
                server = Server(port, key, home)
                while not _answers(server, pool):
                    if process.poll() is not None:
                        raise RuntimeError((home / "log").read_text())
                yield server
            finally:
                process.terminate()


def _answers(server: Server, pool: int) -> bool:
    try:
        server.await_pool(pool)
    except OSError:
        time.sleep(0.05)
        return False
    return True
