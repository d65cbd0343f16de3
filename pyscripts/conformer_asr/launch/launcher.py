"""The launcher's entry point."""

import signal
import sys
from collections.abc import Sequence

from conformer_asr.launch.local import run_locally
from conformer_asr.launch.queued import run_queued
from conformer_asr.launch.records import record_path, wait_for_earlier_job
from conformer_asr.launch.request import parse_request

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def launch(arguments: Sequence[str]) -> None:
    request = parse_request(arguments)
    for number in _STOP_SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected
            signal.signal(number, _stop)
    wait_for_earlier_job(record_path(request.jobs[0].log))
    (run_locally if request.backend == "local" else run_queued)(request)


def _stop(number: int, _: object) -> None:
    # Ctrl-C also ends run.sh, whose death sends a second signal. That must not cut the cancelling short.
    for other in _STOP_SIGNALS:
        signal.signal(other, lambda *_: None)
    sys.exit(128 + number)
