"""The audio players of report.html."""

import io
import re
from collections.abc import Collection
from html import escape
from pathlib import Path

import numpy as np
import soundfile

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import digest
from conformer_asr.data.audio import Audio
from conformer_asr.data.datadir import has_features_only, read_signals
from conformer_asr.data.signals import Loaded, group_by_recording, load_groups
from conformer_asr.pages.page import data_url
from conformer_asr.score.decodings import Decoding

LONGEST_SECONDS = 40
_RATE = 16000
_PLAYER = re.compile(r'<audio data-clip="(\w+)"[^>]*></audio>')


class Players:
    """Those of the previous page are used again, since reading and encoding audio is most of a report's work."""

    def __init__(self, page: Path) -> None:
        previous = page.read_text(encoding="utf-8", errors="replace") if page.exists() else ""
        self._made = {match[1]: match[0] for match in _PLAYER.finditer(previous)}

    def of(self, decoding: Decoding, keys: Collection[str]) -> dict[str, str]:
        """HTML for each utterance: a player, or why there is none."""
        if has_features_only(decoding.data_dir):
            return dict.fromkeys(keys, _absent("the set has only stored features"))
        names = {key: digest([decoding.about["audio"], key]) for key in keys}
        players = {key: self._made[name] for key, name in names.items() if name in self._made}
        signals = read_signals(decoding.data_dir) if len(players) < len(keys) else {}
        for group in group_by_recording((key, signals[key]) for key in keys if key in signals and key not in players):
            try:
                for utterance in load_groups([group]):
                    players[utterance.id] = _player(names[utterance.id], utterance)
            except (UserError, OSError) as error:
                players = {key: _absent(str(error)) for key, _ in group} | players
        return {key: players.get(key) or _absent("the set lists none for it") for key in keys}


def _player(name: str, utterance: Loaded) -> str:
    audio = utterance.content
    assert isinstance(audio, Audio)
    start = Audio(audio.samples[: round(LONGEST_SECONDS * utterance.speed * audio.rate)], audio.rate)
    samples = start.resampled(_RATE, utterance.speed)
    if not len(samples):
        return _absent("it is empty")
    buffer = io.BytesIO()
    # MP3 plays in every browser, and encodes several times faster than Opus.
    soundfile.write(
        buffer, np.clip(samples, -1, 1), _RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.85
    )
    return f'<audio data-clip="{name}" controls src="{data_url("audio/mpeg", buffer.getvalue())}"></audio>'


def _absent(reason: str) -> str:
    return f"<span class=note>No audio: {escape(reason)}</span>"
