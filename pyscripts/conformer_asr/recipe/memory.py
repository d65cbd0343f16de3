"""The options that a tag remembers, and those that a named decoding remembers on top of them."""

from collections.abc import Mapping
from typing import Any

from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import read_json, write_json
from conformer_asr.recipe.options import DECODING_OPTIONS, TagOptions
from conformer_asr.recipe.training_setup import refuse_two_budgets

_BUDGETS = {"epochs", "minutes"}  # giving either drops the one that the tag remembers


class TagMemory:
    def __init__(self, experiment: Experiment, asked: Mapping[str, Any]) -> None:
        refuse_two_budgets(asked.get("epochs"), asked.get("minutes"))
        tag_file, own_file = (experiment.folder / f"options{suffix}.json" for suffix in ("", experiment.suffix))
        records = {path: read_json(path) for path in (tag_file, own_file)}
        if asked.keys() & _BUDGETS:
            records[tag_file] = {name: value for name, value in records[tag_file].items() if name not in _BUDGETS}
        for name, value in asked.items():
            records[own_file if name in DECODING_OPTIONS else tag_file][name] = value
        self._records = {path: TagOptions.parse(record, "run.sh") for path, record in records.items()}
        self.options = TagOptions.parse(records[tag_file] | records[own_file], "run.sh")

    def save(self) -> None:
        for path, options in self._records.items():
            write_json(path, options.model_dump(mode="json", exclude_unset=True))
