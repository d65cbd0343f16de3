"""The ways in which training ends early without a bug. They pass between ranks, and from a rank to its command."""

import signal

from conformer_asr.base.errors import UserError


class Stopped(SystemExit):
    """Training was asked to stop, and has saved a checkpoint."""

    def __init__(self, status: int = 128 + signal.SIGTERM) -> None:
        super().__init__(status)


class LostContact(UserError):
    """Another rank has gone, so the real cause lies there."""


ENDINGS = (UserError, OSError, Stopped)
