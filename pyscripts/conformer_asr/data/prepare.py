"""Stage 0: from the parts of a corpus to validated data directories."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.outputs import write_lines
from conformer_asr.data.audio import probe_seconds
from conformer_asr.data.corpora import LAYOUTS, Part, corpus_root, unpack_aishell
from conformer_asr.data.datadir import SYNTHETIC_MARK, Utterance, write_utterances
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.text.normalise import normalise

MAX_UNPAIRED_SHARE = 0.05
SYNTHETIC_CORPORA = ("demo",)


def set_parts(train: Sequence[str], dev: Sequence[str], test: Sequence[str]) -> dict[str, list[str]]:
    """The corpus parts of each data directory. Several test sets keep their own names."""
    names = [*train, *dev, *test]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise UserError(f"{', '.join(repeated)} is named twice among --train, --dev and --test. Use each part once.")
    tests = {"test": list(test)} if len(test) == 1 else {name: [name] for name in test}
    if reserved := tests.keys() & {"train", "train_sp", "dev", "lang", "lm", "store"}:
        raise UserError(f"One of several test sets cannot be called {', '.join(reserved)}.")
    return {"train": list(train), "dev": list(dev), **tests}


def prepare_corpus(corpus: str, corpus_dir: Path, sets: dict[str, list[str]], data: Path) -> None:
    root = corpus_root(corpus, corpus_dir)
    if corpus == "aishell":
        root = unpack_aishell(root, data / "unpacked")
    problems: list[str] = []
    prepared = {}
    owners: dict[str, str] = {}
    for name, parts in sets.items():
        merged = Part({}, {})
        for part_name in parts:
            part = LAYOUTS[corpus].read_part(root, part_name)
            problems += [f"{key} is in both {owners[key]} and {part_name}" for key in part.recordings if key in owners]
            owners |= dict.fromkeys(part.recordings, part_name)
            merged = Part(merged.recordings | part.recordings, merged.transcripts | part.transcripts)
        prepared[name] = _validate(name, merged, problems)

    report = data / "problems.txt"
    report.unlink(missing_ok=True)
    if problems:
        write_lines(report, problems)
    raise_problems(f"{root} has problems, all listed in {report}. Mend them and run again:", problems)

    for name, (utterances, excluded) in prepared.items():
        write_utterances(data / name, utterances)
        write_lines(data / name / "excluded.txt", excluded)
        if corpus in SYNTHETIC_CORPORA:
            write_lines(data / name / SYNTHETIC_MARK, [])
        hours = sum(utterance.seconds for utterance in utterances) / 3600
        speakers = len({utterance.speaker for utterance in utterances})
        note = f"; {len(excluded)} excluded, listed in {data / name / 'excluded.txt'}" if excluded else ""
        print(f"{data / name}: {len(utterances)} utterances, {speakers} speakers, {hours:.2f} h{note}")


def _validate(name: str, part: Part, problems: list[str]) -> tuple[list[Utterance], list[str]]:
    """The usable utterances and the excluded ones. What must stop the run is added to `problems`."""
    recordings, transcripts = part
    paired = sorted(recordings.keys() & transcripts.keys())
    excluded = [f"{key} has audio but no transcript" for key in sorted(recordings.keys() - transcripts.keys())]
    excluded += [f"{key} has a transcript but no audio" for key in sorted(transcripts.keys() - recordings.keys())]
    if not paired:
        problems.append(f"{name}: no audio file has a transcript")
    elif len(excluded) > MAX_UNPAIRED_SHARE * (len(paired) + len(excluded)):
        problems.append(f"{name}: {len(excluded)} utterances lack audio or text, more than {MAX_UNPAIRED_SHARE:.0%}")
        problems += excluded

    def probe(key: str) -> Utterance | str:
        path, speaker = recordings[key]
        try:
            return Utterance(key, speaker, normalise(transcripts[key]), WavEntry(str(path)), probe_seconds(str(path)))
        except UserError as error:
            return str(error)

    with ThreadPoolExecutor(4) as pool:  # overlaps the waits of a network file system
        results = list(pool.map(probe, paired))
    problems += [result for result in results if isinstance(result, str)]
    return [result for result in results if isinstance(result, Utterance)], excluded
