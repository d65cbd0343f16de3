"""Sends a run's points to metrics.jsonl, TensorBoard and curves.png, and says if it is not converging."""

import json
import time
from contextlib import suppress
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from conformer_asr.base.outputs import write_lines
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.train.convergence import diagnose
from conformer_asr.train.curves import PANELS, draw_curves
from conformer_asr.train.points import Point, log

REDRAW_SECONDS = 5 * 60


class Watcher:
    def __init__(self, folder: Path, config: TrainConfig) -> None:
        self._metrics = folder / "metrics.jsonl"
        self._events_folder = folder.absolute() / "tensorboard"  # tensorboardX reads "name:" as a protocol
        self._picture = folder / "curves.png"
        self._config = config
        self._events: EventsWriter | None = None
        self._drawn = time.monotonic()
        self.points: list[Point] = []

    def start(self, kept: int) -> None:
        """Keeps the points that the checkpoint knows of. The steps after it are taken again, and give theirs anew."""
        with suppress(FileNotFoundError, ValueError):  # a power cut can tear the last line
            for line in self._metrics.read_bytes().splitlines()[:kept]:
                self.points.append(json.loads(line))
        write_lines(self._metrics, map(json.dumps, self.points))
        self._events_folder.mkdir(exist_ok=True)
        for old in self._events_folder.glob("events.out.tfevents.*"):
            old.unlink()
        self._events = EventsWriter(str(self._events_folder / "events"))
        self._write_events(self.points)

    def add(self, point: Point) -> None:
        warned = any("warning" in earlier for earlier in self.points)
        self.points.append(point)
        if not warned and (finding := diagnose(self.points, self._config)):
            point["warning"] = f"Training is not converging: {finding}"
            log.warning(point["warning"])
        with self._metrics.open("a", encoding="utf-8") as file:
            print(json.dumps(point), file=file)
        self._write_events([point])
        if time.monotonic() - self._drawn >= REDRAW_SECONDS:
            self.draw()

    def draw(self) -> None:
        if self.points:
            draw_curves(self.points, self._picture)
        self._drawn = time.monotonic()

    def close(self) -> None:
        if self._events:
            with suppress(OSError):  # all was flushed, or has failed already
                self._events.close()

    def _write_events(self, points: list[Point]) -> None:
        assert self._events
        for point in points:
            for key in (key for lines in PANELS.values() for key in lines if key in point):
                summary = scalar(key.replace("dev_", "dev/") if key.startswith("dev_") else f"train/{key}", point[key])
                self._events.write_event(Event(wall_time=point["time"], step=point["step"], summary=summary))
        self._events.flush()
