"""An MCP client of `inlet mcp`, over the wire."""

import itertools
import json
import select
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .inlet import BINARY, ENVIRONMENT
from .waiting import DEADLINE_SECONDS


class Assistant:
    def __init__(self, folder: Path, *flags: str | Path, env: Mapping[str, str]) -> None:
        self.heard = ""
        self._ids = itertools.count(1)
        self._process = subprocess.Popen(
            [BINARY, "mcp", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env={**ENVIRONMENT, **env},
            text=True,
        )
        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self.greeting = self.request("initialize", hello)["result"]
        self._send({"method": "notifications/initialized"})

    def _send(self, message: Mapping[str, object]) -> None:
        assert self._process.stdin
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)

    def request(self, method: str, params: Mapping[str, object]) -> Any:
        number = next(self._ids)
        self._send({"id": number, "method": method, "params": params})
        output = self._process.stdout
        assert output
        assert select.select([output], [], [], DEADLINE_SECONDS)[0], f"no answer to {method}"
        line = output.readline()
        self.heard += line
        answer = json.loads(line)
        assert answer["id"] == number
        return answer

    def tools(self) -> dict[str, Any]:
        return {tool["name"]: tool for tool in self.request("tools/list", {})["result"]["tools"]}

    def _call(self, tool: str, arguments: Mapping[str, object], fails: bool) -> str:
        result = self.request("tools/call", {"name": tool, "arguments": arguments})["result"]
        text: str = result["content"][0]["text"]
        assert result["isError"] == fails, text
        assert len(text.encode()) <= 64 << 10
        return text

    def call(self, tool: str, **arguments: object) -> Any:
        return json.loads(self._call(tool, arguments, fails=False))

    def refusal(self, tool: str, **arguments: object) -> str:
        text = self._call(tool, arguments, fails=True)
        assert "\nfix: " in text
        return text

    def close(self) -> None:
        """It must end by itself when its input does."""
        try:
            rest, _ = self._process.communicate(timeout=DEADLINE_SECONDS)
        finally:
            self._process.kill()
        assert (rest, self._process.returncode) == ("", 0)
