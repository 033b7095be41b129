"""Headless Chromium, driven through ChromeDriver."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from .mysql import free_port
from .tools import UnavailableError
from .waiting import DEADLINE_SECONDS, wait_until

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # So that neither it nor a page can reach anything but the test's own servers.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
)
ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


class Browser:
    def __init__(self, folder: Path) -> None:
        program, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not (program and driver):
            raise UnavailableError(
                "chromium and chromedriver aren't both on PATH\n"
                "fix: install them (Debian: apt install chromium chromium-driver)"
            )
        log = folder / "chromedriver.log"
        # With port 0 it picks one that's free on IPv6, and exits if that's taken on IPv4.
        command = [driver, f"--port={free_port()}"]
        with log.open("wb") as output:
            self._driver = subprocess.Popen(
                command, stdout=output, stderr=output, start_new_session=True
            )
        try:
            self._start(program, folder, log)
        except BaseException:
            self.close()
            raise

    def _start(self, program: str, folder: Path, log: Path) -> None:
        started = re.compile(r"started successfully on port (\d+)\.")
        wait_until(lambda: started.search(log.read_text()), "ChromeDriver")
        self._port, self._session = int(started.findall(log.read_text())[0]), "/session"
        flags = [*FLAGS, f"--user-data-dir={folder / 'profile'}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        wanted = {
            "goog:chromeOptions": {"binary": program, "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        }
        self._session += "/" + self._call("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def close(self) -> None:
        """The browser is in the driver's process group."""
        os.killpg(self._driver.pid, signal.SIGKILL)
        self._driver.wait()

    def open(self, url: str) -> None:
        self._call("/url", url=url)

    def evaluate(self, expression: str, *arguments: object) -> Any:
        return self._call("/execute/sync", script=f"return {expression}", args=arguments)

    def texts(self, selector: str) -> list[str]:
        """Of the elements that can be seen."""
        found = "[...document.querySelectorAll(arguments[0])].filter(it => it.checkVisibility())"
        return list(self.evaluate(f"{found}.map(it => it.textContent)", selector))

    def wait_for(self, selector: str, text: str = "") -> None:
        try:
            wait_until(lambda: any(text in it for it in self.texts(selector)), repr(text))
        except AssertionError as error:
            raise AssertionError(f"{error} in {self.texts(selector)}: {self.problems()}") from None

    def click(self, selector: str) -> None:
        self._call(f"/element/{self._find(selector)}/click")

    def type(self, selector: str, text: str) -> None:
        element = self._find(selector)
        self._call(f"/element/{element}/clear")
        self._call(f"/element/{element}/value", text=text)

    def problems(self) -> list[str]:
        """The console's errors since the last call."""
        lines = self._call("/se/log", type="browser")
        return [line["message"] for line in lines if line["level"] == "SEVERE"]

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.command("Emulation.setDeviceMetricsOverride", **size)

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.command("Page.captureScreenshot")["data"]))

    def command(self, name: str, **parameters: object) -> Any:
        """One of the DevTools protocol."""
        return self._call("/goog/cdp/execute", cmd=name, params=parameters)

    def _find(self, selector: str) -> str:
        return str(self._call("/element", using="css selector", value=selector)[ELEMENT])

    def _call(self, path: str, **body: object) -> Any:
        with closing(HTTPConnection("127.0.0.1", self._port, DEADLINE_SECONDS)) as connection:
            connection.request("POST", self._session + path, json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        assert response.status == 200, value["message"]
        return value
