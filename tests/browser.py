"""Drives a headless Chromium through its debugging pipe."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

from support import unavailable

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --mute-audio
--disable-component-update --disable-sync --remote-debugging-pipe --autoplay-policy=no-user-gesture-required"""


class Tab:
    def __init__(self, process):
        self.process, self.events, self.session = process, [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self.process.stdin.write(json.dumps({"id": 1, "method": method, "params": params} | self.session).encode())
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self._receive()):
            pass
        return message["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _receive(self):
        self.events.append(json.loads(b"".join(iter(lambda: self.process.stdout.read(1) or b"\0", b"\0"))))
        return self.events[-1]


@contextmanager
def browser(profile):
    program = shutil.which("chromium") or unavailable("chromium is not installed")
    flags = [*_FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["bash", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "-", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
