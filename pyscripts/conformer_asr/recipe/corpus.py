"""Where a run's data comes from: a built-in corpus, or the user's own sources."""

import contextlib
import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from conformer_asr.base.errors import UserError
from conformer_asr.base.folders import walk_files
from conformer_asr.base.outputs import stat_digest
from conformer_asr.prepare.corpora import corpus_root
from conformer_asr.prepare.entries import Reading
from conformer_asr.prepare.set_names import split_sources
from conformer_asr.recipe.options import (
    CORPUS_CONFIGS,
    NONE,
    OWN_DATA_CONFIG,
    ROLES,
    CorpusConfig,
    OwnDataConfig,
    ReadingOptions,
    SourceOptions,
    check_name,
    split_list,
)


def built_in_names() -> list[str]:
    return sorted(path.stem for path in CORPUS_CONFIGS.glob("*.yaml"))


class BuiltInCorpus:
    def __init__(self, name: str, remembered: dict[str, Any], given: Mapping[str, str]) -> None:
        if given.get("channel") or any("/" in given.get(role, "") for role in ROLES):
            raise UserError(f"{name} is a built-in corpus. Give your own data a name of its own: --corpus NAME.")
        self.name = name
        self.config = CorpusConfig.load(CORPUS_CONFIGS / f"{name}.yaml")
        self.source = SourceOptions.parse(remembered | _chosen(given, "corpus_dir", *ROLES), "run.sh")
        self.folder = Path(self.source.corpus_dir or self.config.folder)
        self.url = (self.source.corpus_dir is None and self.config.url) or ""
        self.parts = {role: self._parts(role) for role in ROLES}

    def identity(self) -> dict[str, Any]:
        """The options that say which data it is."""
        return {"--corpus-dir": str(self.folder.absolute())} | _part_options(self.parts)

    def fingerprints(self) -> dict[str, Any]:
        if self.url:
            return {}
        root = corpus_root(self.name, self.folder)
        folders = [root / name for names in self.parts.values() for name in names]
        watched = folders if all(folder.is_dir() for folder in folders) else [root]
        return {"the files of the corpus": stat_digest(path for folder in watched for path in walk_files(folder))}

    def kept_by_tag(self) -> dict[str, Any]:
        return {role: ",".join(parts) for role, parts in self.parts.items()}

    def shell_variables(self) -> dict[str, object]:
        return {"own_data": "false", "corpus_dir": self.folder, "url": self.url}

    def _parts(self, role: str) -> list[str]:
        parts = split_list(getattr(self.source, role) or "")
        if not parts and self.config.find_parts and self.source.corpus_dir:
            root = corpus_root(self.name, self.folder)
            parts = sorted(path.name for path in root.glob(f"{role}-*") if path.is_dir())
        return [check_name(role, part) for part in parts or split_list(getattr(self.config, role))]


class OwnCorpus:
    def __init__(self, name: str, remembered: dict[str, Any], given: Mapping[str, str]) -> None:
        with contextlib.chdir(given["caller_dir"]):
            named = {role: split_sources(value) * (value != NONE) for role, value in _chosen(given, *ROLES).items()}
        self.parts = {role: named.get(role, split_sources(remembered.get(role) or "")) for role in ROLES}
        paths = list(chain(*self.parts.values()))
        # The options are for the sources that the command names. If it names none, they are for all.
        readings = {path: remembered.get("readings", {}).get(path, {}) for path in paths}
        for path in list(chain(*named.values())) or paths:
            readings[path] = ReadingOptions.parse(readings[path] | _chosen(given, "encoding", "channel"), "run.sh")
        is_new = any(path not in remembered.get("readings", {}) for path in self.parts["train"])
        start_dir = os.path.abspath(given["caller_dir"]) if is_new else remembered.get("start_dir", ".")
        sources = {role: ",".join(parts) for role, parts in self.parts.items()}
        self.source = SourceOptions.parse({**sources, "readings": readings, "start_dir": start_dir}, "run.sh")
        if not self.source.train:
            raise UserError(
                f"--corpus {name} is unknown. Choose one of: {', '.join(built_in_names())}. "
                "For your own data, add --train SOURCE."
            )
        if given.get("corpus_dir"):
            raise UserError(
                "--corpus-dir is for the built-in corpora. Name your own data with --train, --dev and --test."
            )
        self.config = OwnDataConfig.load(OWN_DATA_CONFIG)

    def identity(self) -> dict[str, Any]:
        return _part_options(self.parts) | {f"--{name}": self._listed(name) for name in ("encoding", "channel")}

    def fingerprints(self) -> dict[str, Any]:
        from conformer_asr.prepare.sources import source_digest

        return {
            path: source_digest(Path(path), Reading(reading.encoding, reading.channel, self.source.start_dir))
            for path, reading in self.source.readings.items()
        }

    def kept_by_tag(self) -> dict[str, Any]:
        return self.source.as_dict()

    def shell_variables(self) -> dict[str, object]:
        reading = {"source_encoding": self._listed("encoding"), "channel": self._listed("channel")}
        return {"own_data": "true", "start_dir": self.source.start_dir, **reading}

    def _listed(self, option: str) -> str:
        return ",".join(getattr(reading, option) for reading in self.source.readings.values())


def _chosen(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if options.get(name)}


def _part_options(parts: dict[str, list[str]]) -> dict[str, str]:
    return {f"--{role}": ",".join(names) for role, names in parts.items()}
