"""What stage 0 learns of a corpus, for the defaults of the later stages."""

from pathlib import Path

from conformer_asr.base.jobs import spread_sample
from conformer_asr.base.outputs import write_json, write_lines
from conformer_asr.base.settings import Settings
from conformer_asr.prepare.entries import Source
from conformer_asr.text.normalise import is_han, split_units

FACTS_FILE = "facts.json"
IMPORTED_CONFIG_FILE = "imported_features.yaml"
_NARROWBAND_RATE = 11025
_SAMPLED_TRANSCRIPTS = 10_000


class Facts(Settings):
    narrowband: bool  # most of the training audio
    chinese: bool  # most of the training text
    sets_without_audio: list[str]


def write_facts(sets: dict[str, Source], folder: Path) -> None:
    train = sets["train"].entries
    narrow_lead = sum(
        one.measurement.seconds * (1 if one.measurement.rate <= _NARROWBAND_RATE else -1) for one in train
    )
    units = (unit for entry in spread_sample(train, _SAMPLED_TRANSCRIPTS) for unit in split_units(entry.text))
    facts = Facts(
        narrowband=narrow_lead > 0,
        chinese=sum(1 if is_han(unit) else -1 for unit in units) > 0,
        sets_without_audio=[name for name, source in sets.items() if not source.entries[0].measurement.rate],
    )
    write_json(folder / FACTS_FILE, facts.as_dict())
    if dim := max(entry.measurement.feature_dim for entry in train):
        write_lines(folder / IMPORTED_CONFIG_FILE, ["type: imported", f"num_bins: {dim}"])
