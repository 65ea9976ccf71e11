"""The peer: a Jupyter kernel with no sandbox, driven by Jupyter's own client."""

import os
import subprocess
from typing import Any

from jupyter_client.manager import start_new_kernel


class Kernel:
    def __init__(self) -> None:
        env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # as in a sandbox
        self._manager, self._client = start_new_kernel(env=env, stderr=subprocess.DEVNULL)

    def run(self, code: str) -> str:
        results: list[str] = []

        def keep_result(message: dict[str, Any]) -> None:
            if message["msg_type"] == "execute_result":
                results.append(message["content"]["data"]["text/plain"])

        self._client.execute_interactive(code, store_history=False, output_hook=keep_result)
        return results[0]

    def close(self) -> None:
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)
