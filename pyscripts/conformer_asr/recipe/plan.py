"""One run of run.sh with every option resolved, and where each of its outputs goes."""

import os
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from conformer_asr.base.config import DecodeConfig, ExportConfig, FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.jobs import usable_cores
from conformer_asr.base.neural_lm_config import NeuralLmConfig
from conformer_asr.base.outputs import content_digest, digest, read_json, write_json
from conformer_asr.base.settings import Settings
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.data.datadir import read_durations
from conformer_asr.features.store import FeatureStore
from conformer_asr.prepare.facts import FACTS_FILE, IMPORTED_CONFIG_FILE, Facts
from conformer_asr.prepare.set_names import set_parts
from conformer_asr.recipe.corpus import BuiltInCorpus, OwnCorpus, built_in_names
from conformer_asr.recipe.memory import TagMemory
from conformer_asr.recipe.options import (
    DECODING_OPTIONS,
    DEFAULT_FBANK_CONFIG,
    LAST_STAGE,
    LM_STAGE,
    NONE,
    ROLES,
    SCORING_STAGE,
    RunOptions,
    SizeDefaults,
    TagOptions,
    check_decode_name,
    check_name,
    split_list,
    with_paths_from,
)
from conformer_asr.recipe.retuned import default_nbpe, was_trained_before_retuning
from conformer_asr.recipe.training_setup import load_train_config
from conformer_asr.text.ngram import lm_file
from conformer_asr.text.vocabulary import TOKENS_FILE

MAX_DEFAULT_JOBS = 8


class Plan:
    def __init__(self, given: Mapping[str, str]) -> None:
        """`given` holds run.sh's options by name; an empty one was not given."""
        if TagOptions.model_fields.keys() - given.keys():
            raise UserError(
                "This folder's scripts are older than the installed conformer-asr. Run `conformer-asr init NEW`, and "
                "copy NEW's run.sh, path.sh, steps, utils and conf/neural_lm.yaml here."
            )
        self.caller_dir = given["caller_dir"]
        self.arguments = [value for name, value in given.items() if name.startswith("argument")]
        self.started = int(given.get("started") or time.time_ns())
        given = with_paths_from(self.caller_dir, given)

        def given_for(options: type[Settings], values: Mapping[str, str]) -> dict[str, Any]:
            return {name: values[name] for name in options.model_fields if values.get(name)}

        self.run = RunOptions.parse(given_for(RunOptions, given), "run.sh")
        if (self.run.stage or 0) > self.run.stop_stage:
            raise UserError(f"--stage {self.run.stage} is past --stop-stage {self.run.stop_stage}.")
        self.data = Path("data", check_name("corpus", self.run.corpus))
        self.experiment = Experiment(
            Path("exp", self.run.corpus, check_name("tag", self.run.tag)), self.run.decode_name
        )
        self._source_file = self.data / "source.json"
        # Another tag may since have prepared the corpus from other parts.
        self._parts_file = self.experiment.folder / "parts.json"
        self.trained_parts = read_json(self._parts_file) if self.experiment.has_training() else {}

        kind = BuiltInCorpus if self.run.corpus in built_in_names() else OwnCorpus
        # --encoding is for the files that the command names. If it names none, it is for all.
        names_data = kind is OwnCorpus and any(given.get(role) for role in ROLES)
        names_lm_text = any(given[name] not in ("", NONE) for name in ("lm_text", "lm"))
        for_data = {**given, "encoding": ""} if names_lm_text and not names_data else given
        for_tag = {**given, "encoding": ""} if names_data and not names_lm_text else given
        self.corpus = kind(self.run.corpus, read_json(self._source_file) | self.trained_parts, for_data)
        self._memory = TagMemory(self.experiment, given_for(TagOptions, for_tag))
        self.options = self._memory.options

        unused = [name for name in ("lm_order", "lm_unit", "lm_prune", "lmplz") if given[name] not in ("", NONE)]
        unused += ["lm_text"] if given["lm_text"] not in ("", NONE) and not self.options.neural_lm else []
        if self.options.lm and unused:
            raise UserError(
                f"--{unused[0].replace('_', '-')} cannot change the ready LM {self.options.lm}. Pass --lm none."
            )
        self.data_id = given.get("data_id") or digest(self.corpus.identity())  # as it was when the run began
        self.sets = set_parts(**self.corpus.parts)
        self.eval_sets = [name for name in self.sets if name != "train"]
        self.last_stage = min(self.run.stop_stage, SCORING_STAGE if self.run.decode_name else LAST_STAGE)
        if self.run.decode_name:
            check_decode_name(self.run.decode_name, self.eval_sets)
            if (self.run.stage or 0) > SCORING_STAGE:
                raise UserError("Only the default decoding is exported. Give its options without --decode-name.")
        self.lm_texts = [Path(name) for name in split_list(self.options.lm_text) if name != NONE]
        self.decode_config = DecodeConfig.load(self.options.decode_config).with_options(
            self.options.method, self.options.lm_weights
        )
        self.export_config = ExportConfig.load(self.options.export_config)

    def remember_source(self) -> None:
        write_json(self._source_file, self.corpus.source.model_dump(mode="json", exclude_unset=True))

    def remember_options(self) -> None:
        self._memory.save()

    def remember_parts(self) -> None:
        write_json(self._parts_file, self.corpus.kept_by_tag())

    def store(self, name: str) -> FeatureStore:
        return FeatureStore(
            self.data / name, self.fbank, arks=name != "train_sp" or self.train_config.augment.uses_arks
        )

    @cached_property
    def hours(self) -> float:
        """This, and all that follows from it or from `facts`, is known only after stage 0."""
        return sum(read_durations(self.data / "train").values()) / 3600

    @cached_property
    def facts(self) -> Facts:
        return Facts.parse(read_json(self.data / FACTS_FILE), self.data / FACTS_FILE)

    @cached_property
    def defaults(self) -> SizeDefaults:
        return self.corpus.config.defaults_for(self.hours)

    @property
    def fbank_config_path(self) -> Path:
        if self.options.fbank_config or not isinstance(self.corpus, OwnCorpus):
            return self.options.fbank_config or DEFAULT_FBANK_CONFIG
        without_audio = self.facts.sets_without_audio
        if len(without_audio) == len(self.sets):
            return self.data / IMPORTED_CONFIG_FILE
        if without_audio:
            raise UserError(
                f"Only some sets have audio, so their features must be made like those of {', '.join(without_audio)}. "
                "Name those settings with --fbank-config."
            )
        return self.corpus.config.narrowband_fbank_config if self.facts.narrowband else DEFAULT_FBANK_CONFIG

    @cached_property
    def fbank(self) -> FbankConfig:
        return FbankConfig.load(self.fbank_config_path)

    @property
    def nbpe(self) -> int:
        if not self.options.nbpe and isinstance(self.corpus, OwnCorpus) and self.facts.chinese:
            return self.corpus.config.chinese_nbpe
        return self.options.nbpe or default_nbpe(self.experiment, self.run.corpus, self.defaults.nbpe)

    @property
    def lm_order(self) -> int:
        return self.options.lm_order or self.defaults.lm_order

    @cached_property
    def train_config_path(self) -> Path:
        path = self.options.train_config or self.defaults.train_config
        return self.experiment.train_config if was_trained_before_retuning(self.experiment, path) else path

    @cached_property
    def train_config(self) -> TrainConfig:
        if self.options.minutes:
            return load_train_config(self.train_config_path, None, self.options.minutes)
        # The corpus's number of epochs goes with the corpus's preset, not with one that the user names.
        epochs = self.options.epochs or (None if self.options.train_config else self.defaults.epochs)
        return load_train_config(self.train_config_path, epochs)

    @property
    def lang(self) -> Path:
        return self.data / "store" / f"lang-bpe{self.nbpe}"

    @property
    def lm(self) -> Path:
        """The folder of the LM, named for all of its settings."""
        options = self.options
        if options.lm:
            return self.data / "store" / f"lm-bpe{self.nbpe}-ready-{digest(options.lm)[:8]}"
        extras = [*map(os.path.abspath, self.lm_texts), *filter(None, [options.lm_prune, options.lmplz])]
        suffix = f"-{digest(extras)[:8]}" if extras else ""
        unit = "word-" if options.lm_unit == "word" else ""
        return self.data / "store" / f"lm-bpe{self.nbpe}-{unit}{self.lm_order}gram{suffix}"

    @cached_property
    def neural_lm(self) -> Path | None:
        """Its folder, named for the content of all that it is made from. So one that exists is current."""
        if not self.options.neural_lm:
            return None
        files = [self.lang / TOKENS_FILE, self.data / "train" / "text", self.data / "dev" / "text", *self.lm_texts]
        settings = NeuralLmConfig.load(Path(self.options.neural_lm)).as_dict()
        origin = digest([*map(content_digest, files), settings, self.options.encoding])
        return self.data / "store" / f"neural-lm-bpe{self.nbpe}-{origin[:8]}"

    def decodings(self) -> list[str]:
        """The names of stage 5's folders, after decode_SET."""
        suffix = self.experiment.suffix
        return [suffix, *(f"{suffix}_{variant}" for variant in self.experiment.variants())]

    def describe_choices(self) -> str:
        fbank = self.fbank
        features = (
            f"{fbank.dim} imported features" if fbank.type == "imported" else f"{fbank.sample_rate} Hz {fbank.type}"
        )
        lm = f"the LM {self.options.lm}" if self.options.lm else f"a {self.lm_order}-gram LM (--lm-order)"
        minutes = self.train_config.minutes
        budget = f"{minutes:g} minutes (--minutes)" if minutes else f"{self.train_config.epochs} epochs (--epochs)"
        return (
            f"For {self.hours:.2f} h of training speech: sample rate and features {features} "
            f"(--fbank-config {self.fbank_config_path}), vocabulary of {self.nbpe} BPE pieces (--nbpe), {lm}, "
            f"preset {self.train_config_path.stem} (--train-config {self.train_config_path}), "
            f"{budget}"
        )

    def shell_variables(self, stage: int = 0) -> dict[str, object]:
        """Those that the commands of a stage may use."""
        options = self.options
        variables: dict[str, object] = {
            # The LM's order and text are resolved below.
            **options.model_dump(include={"seed", "export_config", "target", *DECODING_OPTIONS - {"lm_order"}}),
            **{role: ",".join(parts) for role, parts in self.corpus.parts.items()},
            **self.corpus.shell_variables(),
            "stop_stage": self.last_stage,
            "nj": self.run.nj or min(usable_cores(), MAX_DEFAULT_JOBS),
            "device": self.run.device,
            "lm_text": ",".join(map(str, self.lm_texts)),
            "data": self.data,
            "exp": self.experiment.folder,
            "eval_sets": " ".join(self.eval_sets),
            "started": self.started,
            "data_id": self.data_id,
        }
        if stage:
            variables |= {"nbpe": self.nbpe, "lang": self.lang, "lm_order": self.lm_order, "lm_dir": self.lm}
            minutes = self.train_config.minutes
            variables |= {"minutes": minutes or "", "epochs": "" if minutes else self.train_config.epochs}
            variables |= {"train_config": self.train_config_path}
            variables |= {"fbank_config": self.fbank_config_path, "lm_file": lm_file(self.lm)}
            variables |= {"train_arks": str(self.train_config.augment.uses_arks).lower()}
        if stage >= LM_STAGE:
            variables |= {"neural_lm_dir": self.neural_lm or ""}
        if stage == SCORING_STAGE:
            variables |= {"variants": " ".join(self.experiment.variants())}
        return variables
