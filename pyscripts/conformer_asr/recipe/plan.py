"""One run of run.sh with every option resolved, and where each of its outputs goes."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from conformer_asr.base.config import DecodeConfig, ExportConfig, FbankConfig, TrainConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.jobs import usable_cores
from conformer_asr.base.outputs import digest, read_json, write_json
from conformer_asr.base.settings import Settings
from conformer_asr.data.corpora import corpus_root
from conformer_asr.data.datadir import read_durations
from conformer_asr.data.prepare import set_parts
from conformer_asr.features.store import FeatureStore
from conformer_asr.recipe.options import (
    NO_LM_TEXT,
    RunOptions,
    SizeDefaults,
    SourceOptions,
    TagOptions,
    check_name,
    load_corpus_config,
    split_list,
    with_paths_from,
)
from conformer_asr.recipe.training_setup import load_train_config

MAX_DEFAULT_JOBS = 8


class Plan:
    def __init__(self, given: Mapping[str, str]) -> None:
        """`given` holds run.sh's options by name; an empty one was not given."""

        given = with_paths_from(given["caller_dir"], given)

        def given_for(options: type[Settings]) -> dict[str, Any]:
            return {name: given[name] for name in options.model_fields if given.get(name)}

        self.run = RunOptions.parse(given_for(RunOptions), "run.sh")
        if (self.run.stage or 0) > self.run.stop_stage:
            raise UserError(f"--stage {self.run.stage} is past --stop-stage {self.run.stop_stage}.")
        self.corpus = load_corpus_config(self.run.corpus)
        self.data = Path("data", self.run.corpus)
        self.experiment = Experiment(Path("exp", self.run.corpus, check_name("tag", self.run.tag)))
        self._source_file, self._options_file = self.data / "source.json", self.experiment.folder / "options.json"
        # Another tag may since have prepared the corpus from other parts.
        self._parts_file = self.experiment.folder / "parts.json"
        self.trained_parts = read_json(self._parts_file) if self.experiment.has_training() else {}
        remembered_source = read_json(self._source_file) | self.trained_parts
        self.source = SourceOptions.parse(remembered_source | given_for(SourceOptions), "run.sh")
        self.options = TagOptions.parse(read_json(self._options_file) | given_for(TagOptions), "run.sh")

        self.corpus_dir = Path(self.source.corpus_dir or self.corpus.folder)
        self.downloads = self.source.corpus_dir is None and self.corpus.url is not None
        self.parts = {role: self._parts(role) for role in ("train", "dev", "test")}
        self.sets = set_parts(**self.parts)
        self.eval_sets = [name for name in self.sets if name != "train"]
        self.lm_texts = [Path(name) for name in split_list(self.options.lm_text) if name != NO_LM_TEXT]
        self.fbank = FbankConfig.load(self.options.fbank_config)
        self.decode_config = DecodeConfig.load(self.options.decode_config)
        self.export_config = ExportConfig.load(self.options.export_config)

    def remember_source(self) -> None:
        write_json(self._source_file, self.source.model_dump(mode="json", exclude_unset=True))

    def remember_options(self) -> None:
        write_json(self._options_file, self.options.model_dump(mode="json", exclude_unset=True))

    def remember_parts(self) -> None:
        write_json(self._parts_file, {role: ",".join(parts) for role, parts in self.parts.items()})

    def store(self, name: str) -> FeatureStore:
        return FeatureStore(self.data / name, self.fbank)

    @property
    def is_prepared(self) -> bool:
        """What follows from the size of the training set is known only after stage 0."""
        return (self.data / "train" / "utt2dur").exists()

    @cached_property
    def defaults(self) -> SizeDefaults:
        return self.corpus.defaults_for(sum(read_durations(self.data / "train").values()) / 3600)

    @property
    def nbpe(self) -> int:
        return self.options.nbpe or self.defaults.nbpe

    @property
    def lm_order(self) -> int:
        return self.options.lm_order or self.defaults.lm_order

    @property
    def train_config_path(self) -> Path:
        return self.options.train_config or self.defaults.train_config

    @cached_property
    def train_config(self) -> TrainConfig:
        # The corpus's number of epochs goes with the corpus's preset, not with one that the user names.
        epochs = self.options.epochs or (None if self.options.train_config else self.defaults.epochs)
        return load_train_config(self.train_config_path, epochs)

    @property
    def lang(self) -> Path:
        return self.data / "store" / f"lang-bpe{self.nbpe}"

    @property
    def lm(self) -> Path:
        texts = f"-{digest([os.path.abspath(path) for path in self.lm_texts])[:8]}" if self.lm_texts else ""
        return self.data / "store" / f"lm-bpe{self.nbpe}-{self.lm_order}gram{texts}"

    def shell_variables(self) -> dict[str, object]:
        variables: dict[str, object] = {
            **self.options.model_dump(include={"seed", "fbank_config", "decode_config", "export_config", "target"}),
            **{role: ",".join(parts) for role, parts in self.parts.items()},
            "nj": self.run.nj or min(usable_cores(), MAX_DEFAULT_JOBS),
            "device": self.run.device,
            "encoding": self.options.encoding,
            "corpus_dir": self.corpus_dir,
            "url": self.corpus.url if self.downloads else "",
            "lm_text": ",".join(map(str, self.lm_texts)),
            "data": self.data,
            "exp": self.experiment.folder,
            "eval_sets": " ".join(self.eval_sets),
        }
        if self.is_prepared:
            variables |= {"nbpe": self.nbpe, "lang": self.lang, "lm_order": self.lm_order, "lm": self.lm}
            variables |= {"train_config": self.train_config_path, "epochs": self.train_config.epochs}
        return variables

    def _parts(self, role: str) -> list[str]:
        parts = split_list(getattr(self.source, role) or "")
        if not parts and self.corpus.find_parts and self.source.corpus_dir:
            root = corpus_root(self.run.corpus, self.corpus_dir)
            parts = sorted(path.name for path in root.glob(f"{role}-*") if path.is_dir())
        return [check_name(role, part) for part in parts or split_list(getattr(self.corpus, role))]
