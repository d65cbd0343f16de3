"""Ends a command when the run.sh that it serves is killed, so that it does not work on and hold the run's locks."""

import os
import signal
import threading
import time
from contextlib import suppress

_POLL_SECONDS = 0.1


def end_with_the_run() -> None:
    if pid := os.environ.get("CONFORMER_ASR_RUN"):
        threading.Thread(target=_watch, args=(int(pid), threading.get_ident()), daemon=True).start()


def _watch(pid: int, main_thread: int) -> None:
    with suppress(OSError):
        while True:
            os.kill(pid, 0)
            time.sleep(_POLL_SECONDS)
    signal.pthread_kill(main_thread, signal.SIGTERM)
