"""The features of a data directory, in DATA_DIR/feats/KEY, where KEY follows from the settings."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import digest, link_latest, read_json
from conformer_asr.data.datadir import data_digest, has_features_only
from conformer_asr.data.tables import read_table

CMVN_FILE = "cmvn.ark"
RECORD_FILE = "features.json"
_LINKED_FILES = ("feats.scp", "utt2num_frames", CMVN_FILE)


class MatrixPlace(NamedTuple):
    ark: BinaryIO
    offset: int
    frames: int


class FeatureStore:
    def __init__(self, data_dir: Path, config: FbankConfig) -> None:
        self.data_dir = data_dir
        self.config = config
        self.folder = data_dir / "feats" / digest(config.as_dict())[:8]

    def origin(self) -> dict[str, str]:
        """All that the files depend on, beside the settings. feats.scp holds absolute paths, so the place counts."""
        return {"audio": data_digest(self.data_dir), "place": str(self.folder.resolve())}

    def record(self) -> dict[str, Any]:
        return read_json(self.folder / RECORD_FILE)

    def is_complete(self) -> bool:
        sizes = self.record().get("sizes", {})
        files = {self.folder / name: size for name, size in sizes.items()}
        return bool(files) and all(path.is_file() and path.stat().st_size == size for path, size in files.items())

    def is_current(self) -> bool:
        return self.is_complete() and self.record()["origin"] == self.origin()

    def audio_content_digest(self) -> str | None:
        """Unchanged when the audio is only moved or touched."""
        return self.record().get("content")

    def links(self) -> dict[Path, Path]:
        """The places where Kaldi looks, and what each leads to."""
        names = [CMVN_FILE] if has_features_only(self.data_dir) else _LINKED_FILES  # there, feats.scp is the input
        return {self.data_dir / name: self.folder / name for name in names}

    def link(self) -> None:
        for link, target in self.links().items():
            link_latest(link, target)

    def open_places(self, files: ExitStack) -> dict[str, MatrixPlace]:
        """The arks stay open, so a long training run is not harmed if another run replaces them."""
        if not self.is_current():
            raise UserError(f"{self.data_dir} has no current features. Run steps/make_fbank.sh on it (stage 1).")
        frames = read_table(self.folder / "utt2num_frames")
        arks: dict[str, BinaryIO] = {}
        places = {}
        for key, value in read_table(self.folder / "feats.scp").items():
            ark, _, offset = value.rpartition(":")
            if ark not in arks:
                arks[ark] = files.enter_context(Path(ark).open("rb"))  # noqa: SIM115 (the stack closes it)
            places[key] = MatrixPlace(arks[ark], int(offset), int(frames[key]))
        return places
