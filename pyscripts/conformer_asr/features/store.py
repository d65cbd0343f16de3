"""The features of a data directory, in DATA_DIR/feats/KEY, where KEY follows from the settings."""

from pathlib import Path
from typing import Any

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.outputs import digest, link_latest, read_json
from conformer_asr.data.datadir import FEATURE_LINKS, data_digest, has_features_only, unlink_features

CMVN_FILE = "cmvn.ark"
RECORD_FILE = "features.json"
CLIPS_FILE = "clips.scp"  # in place of feats.scp, in a store without arks


class FeatureStore:
    """Without `arks` it holds no matrices, only their sizes and statistics, and where their audio lies."""

    def __init__(self, data_dir: Path, config: FbankConfig, *, arks: bool = True) -> None:
        self.data_dir = data_dir
        self.config = config
        self.arks = arks
        self.folder = data_dir / "feats" / (digest(config.as_dict())[:8] + ("" if arks else "-on-the-fly"))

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
        if not self.arks:
            return {}
        names = [CMVN_FILE] if has_features_only(self.data_dir) else FEATURE_LINKS  # there, feats.scp is the input
        return {self.data_dir / name: self.folder / name for name in names}

    def link(self) -> None:
        if not self.arks:
            unlink_features(self.data_dir)  # they may lead to the features of earlier audio
        for link, target in self.links().items():
            link_latest(link, target)
