"""manifest.json, which says all that a program needs to run a bundle. docs/deployment.md describes it."""

from pathlib import Path
from typing import Literal

from conformer_asr.base.config import FbankConfig, SearchConfig
from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.experiment import read_versioned
from conformer_asr.base.outputs import content_digest, read_json, write_json
from conformer_asr.base.settings import Settings

MANIFEST_FILE = "manifest.json"
BUNDLE_FORMAT = 2
RESCORING_OUTPUT, NEXT_TOKEN_OUTPUT = "log_probs", "next_log_probs"  # the decoder's, with and without a CTC head


class NetworkFiles(Settings):
    encoder: str
    decoder: str | None = None  # None for a model trained with CTC alone
    # The decoder a token at a time, since format version 2. They read their weights from the decoder's file.
    decoder_memory: str | None = None
    decoder_step: str | None = None

    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, self.as_dict().values()))


class RknnDetails(Settings):
    toolkit_version: str
    min_librknnrt_version: str


class Manifest(Settings):
    format_version: int = BUNDLE_FORMAT
    target: str  # "onnx", or a chip
    origin: str  # the experiment's tuned digest
    feature_type: str  # "kaldi-" and the type in `features`
    features: FbankConfig
    feature_normalisation: Literal["global-cmvn-in-encoder"]
    text_normalisation: str
    output_frame_shift_ms: int
    max_frames: int
    blank_id: int
    boundary_id: int
    lm: str | None
    hotwords: str | None = None
    neural_lm: bool = False  # whether its files are there
    search: SearchConfig
    networks: dict[str, NetworkFiles]  # by precision; the first is the default
    rknn: RknnDetails | None = None
    checksums: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)

    @property
    def subsampling(self) -> int:
        return self.output_frame_shift_ms // self.features.frame_shift_ms


def save_manifest(manifest: Manifest, folder: Path) -> None:
    """Call it last: it records the checksums of the files that are there."""
    files = sorted(path for path in folder.iterdir() if path.name != MANIFEST_FILE)
    checksums = {path.name: content_digest(path) for path in files}
    write_json(folder / MANIFEST_FILE, manifest.as_dict() | {"checksums": checksums})


def bundle_files(folder: Path) -> list[str]:
    """The names that the manifest in `folder` claims, and its own."""
    return [MANIFEST_FILE, *read_json(folder / MANIFEST_FILE).get("checksums", {})]


def load_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise UserError(
            f"{folder} is not a bundle: it has no {MANIFEST_FILE}. Name one like exp/CORPUS/TAG/export/onnx."
        )
    manifest = Manifest.parse(read_versioned(path, BUNDLE_FORMAT, oldest=1), path)
    damaged = [name for name, checksum in manifest.checksums.items() if content_digest(folder / name) != checksum]
    raise_problems(f"These files of {folder} are missing or changed. Copy or export the bundle again:", damaged)
    return manifest
