"""The options of run.sh: what was given, what a corpus and a tag remember, and each corpus's defaults."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from conformer_asr.base.config import LmOrder
from conformer_asr.base.errors import UserError
from conformer_asr.base.settings import Settings

LM_STAGE, TRAINING_STAGE, SCORING_STAGE, ONNX_STAGE, LAST_STAGE = 3, 4, 6, 7, 8
NPU_TARGETS = ("rk3562", "rk3566", "rk3568", "rk3576", "rk3588")
CORPUS_CONFIGS = Path("conf/corpus")
OWN_DATA_CONFIG = Path("conf/own_data.yaml")
DEFAULT_FBANK_CONFIG = Path("conf/fbank.yaml")
ROLES = ("train", "dev", "test")
NONE = "none"  # drops an option that is remembered
_PATH_OPTIONS = ("corpus_dir", "fbank_config", "train_config", "decode_config", "export_config")
_TAKEN_ENDING = re.compile(r"(^|_)(float|int8|nolm|lm[\d.]+|rk\d+)$")  # of the decoding folders that stages make
# What a named decoding may set for itself, without changing its tag.
DECODING_OPTIONS = frozenset(
    {"lm", "lm_text", "lm_order", "lm_unit", "lm_prune", "lmplz", "encoding", "neural_lm"}
    | {"decode_config", "method", "lm_weights", "hotwords"}
)
_NAME = re.compile(r"\w[\w.+-]*")


def check_name(option: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise UserError(f"--{option} '{name}' names a folder, so use only letters, digits and . _ + -")
    return name


def check_decode_name(name: str, sets: list[str]) -> None:
    like_a_set = any(
        f"{one}_{name}_".startswith(f"{other}_") for one in sets for other in sets if len(other) > len(one)
    )
    if _TAKEN_ENDING.search(check_name("decode-name", name)) or like_a_set:
        raise UserError(f"--decode-name {name} would share a folder with another decoding. Choose another name.")


def split_list(value: str) -> list[str]:
    return [item.strip() for item in value.split(",") if item.strip()]


def with_paths_from(caller_dir: str, given: Mapping[str, str]) -> Mapping[str, str]:
    """run.sh works in its own folder, but the paths that it is given start where it was called."""
    if os.path.samefile(caller_dir, "."):
        return given
    paths = {name: os.path.join(caller_dir, given[name]) for name in _PATH_OPTIONS if given.get(name)}
    files = [name for name in ("lm", "hotwords", "neural_lm") if given[name] not in ("", NONE)]
    paths |= {name: os.path.join(caller_dir, given[name]) for name in files}
    paths |= {"lmplz": os.path.join(caller_dir, given["lmplz"])} if "/" in given["lmplz"] else {}
    texts = [name if name == NONE else os.path.join(caller_dir, name) for name in split_list(given["lm_text"])]
    return {**given, **paths, "lm_text": ",".join(texts)}


class RunOptions(Settings):
    """These hold for one run."""

    corpus: str
    tag: str
    decode_name: str = ""
    stage: int | None = Field(default=None, ge=0, le=LAST_STAGE)
    stop_stage: int = Field(default=LAST_STAGE, ge=0)
    nj: PositiveInt | None = None
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    ngpu: NonNegativeInt | None = None
    num_nodes: PositiveInt = 1


class ReadingOptions(Settings):
    """Of one of the user's sources."""

    encoding: str = "utf-8"
    channel: str = ""

    @field_validator("channel")
    @classmethod
    def _known_channel(cls, channel: str) -> str:
        if not channel.isdecimal() and channel not in ("", "mix", "each"):
            raise ValueError("give a number from 0, mix or each")
        return channel


class SourceOptions(Settings):
    """A corpus remembers these."""

    corpus_dir: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    readings: dict[str, ReadingOptions] = {}  # noqa: RUF012 (pydantic copies it)
    start_dir: str = "."

    @field_validator("corpus_dir")
    @classmethod
    def _absolute(cls, folder: str | None) -> str | None:
        return folder and os.path.realpath(folder)


class TagOptions(Settings):
    """A tag remembers these. None leaves the choice to the corpus's defaults."""

    seed: NonNegativeInt = 0
    nbpe: PositiveInt | None = None
    lm_order: LmOrder | None = None
    lm_unit: Literal["token", "word"] = "token"
    lm_text: str = ""
    lm_prune: str = ""
    lmplz: str = ""
    lm: str = ""
    neural_lm: str = ""  # its config
    method: str = ""
    lm_weights: str = ""
    hotwords: str = ""
    encoding: str = "utf-8"
    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    fbank_config: Path | None = None
    train_config: Path | None = None
    decode_config: Path = Path("conf/decode.yaml")
    export_config: Path = Path("conf/export.yaml")
    target: str = "rk3588"

    @field_validator("lm_prune", "lmplz", "lm", "neural_lm", "method", "lm_weights", "hotwords")
    @classmethod
    def _dropped_by_none(cls, value: str) -> str:
        return "" if value == NONE else value

    @field_validator("lm")
    @classmethod
    def _real(cls, path: str) -> str:
        return path and os.path.realpath(path)  # data/CORPUS/lm is a link, and will lead to the copy

    @field_validator("target")
    @classmethod
    def _has_npu(cls, target: str) -> str:
        if target == "rk3308":
            raise ValueError("the RK3308 has no NPU that RKNN supports; run stage 7's int8 ONNX bundle on its CPU")
        if target not in NPU_TARGETS:
            raise ValueError(f"choose one of {', '.join(NPU_TARGETS)}")
        return target


class SizeDefaults(Settings):
    up_to_hours: float | None = None
    train_config: Path
    epochs: PositiveInt | None = None
    nbpe: PositiveInt
    lm_order: LmOrder


class SizedConfig(Settings):
    sizes: list[SizeDefaults] = Field(min_length=1)

    def defaults_for(self, hours: float) -> SizeDefaults:
        return next((size for size in self.sizes if size.up_to_hours and hours <= size.up_to_hours), self.sizes[-1])


class CorpusConfig(SizedConfig):
    """conf/corpus/NAME.yaml"""

    folder: str
    url: str | None = None
    train: str = "train"
    dev: str = "dev"
    test: str = "test"
    find_parts: bool = False


class OwnDataConfig(SizedConfig):
    """conf/own_data.yaml"""

    narrowband_fbank_config: Path
    chinese_nbpe: PositiveInt
