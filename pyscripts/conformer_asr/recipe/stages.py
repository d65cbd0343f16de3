"""What each stage of run.sh depends on, and what it leaves."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from conformer_asr.base.outputs import content_digest
from conformer_asr.data.datadir import SPEAKER_DEPENDENT_MARK, data_digest, table_paths
from conformer_asr.features.experiment_sounds import sounds_setup
from conformer_asr.features.store import CMVN_FILE
from conformer_asr.prepare.facts import FACTS_FILE
from conformer_asr.recipe.corpus import BuiltInCorpus
from conformer_asr.recipe.plan import Plan
from conformer_asr.recipe.training_setup import data_setup, settings_setup
from conformer_asr.runtime.manifest import MANIFEST_FILE, bundle_files
from conformer_asr.runtime.neural_lm import neural_lm_files
from conformer_asr.score.decodings import DECODE_FILE
from conformer_asr.score.rates import SCORE_FILE
from conformer_asr.text.ngram import lm_file
from conformer_asr.text.vocabulary import TOKENS_FILE


class Stage(NamedTuple):
    """`inputs` and `outputs` give fingerprints by name. The stage is current while both equal those in `stamp`."""

    title: str
    stamp: Path
    inputs: Callable[[], dict[str, Any]]
    outputs: Callable[[], dict[str, Any]]
    latest: Mapping[Path, Path] = {}  # links to point at its outputs


def describe_stage(plan: Plan, number: int) -> Stage:
    return (_prepare, _features, _tokens, _lm, _train, _decode, _score, _onnx, _rknn)[number](plan)


def _files(*paths: Path) -> dict[str, Any]:
    return {str(path): content_digest(path) for path in paths}


def _audio(plan: Plan, *names: str) -> dict[str, Any]:
    return {f"the audio of {plan.data / name}": data_digest(plan.data / name) for name in names}


def _recording_names(plan: Plan) -> dict[str, Any]:
    """The tables that a CTM takes them from."""
    tables = (plan.data / name / table for name in plan.eval_sets for table in ("segments", "reco2file_and_channel"))
    return _files(*filter(Path.exists, tables))


def _references(plan: Plan) -> dict[str, Any]:
    tables = _files(*(plan.data / name / table for name in plan.eval_sets for table in ("text", "utt2spk")))
    marks = [plan.data / name / SPEAKER_DEPENDENT_MARK for name in plan.eval_sets]
    return tables | _files(*filter(Path.exists, marks))


def _decodings(plan: Plan, suffixes: list[str], files: list[str]) -> dict[str, Any]:
    folders = [plan.experiment.folder / f"decode_{name}{suffix}" for name in plan.eval_sets for suffix in suffixes]
    return _files(*(folder / name for folder in folders for name in files))


def _exported(plan: Plan, target: str, suffixes: list[str]) -> dict[str, Any]:
    folder = plan.experiment.folder / "export" / target
    bundle = _files(*(folder / name for name in bundle_files(folder)))
    return bundle | _decodings(plan, suffixes, ["text", DECODE_FILE, "wer", "cer", SCORE_FILE])


def _prepare(plan: Plan) -> Stage:
    corpus = plan.corpus

    def outputs() -> dict[str, Any]:
        # Only that they exist: tables that a user has edited stay, and the later stages follow them.
        tables = [path for name in plan.sets for path in table_paths(plan.data / name)]
        other = corpus.folder if isinstance(corpus, BuiltInCorpus) else plan.data / FACTS_FILE
        return {str(path): path.exists() for path in [other, *tables]}

    return Stage("data", plan.data / ".stages" / "0.json", lambda: corpus.identity() | corpus.fingerprints(), outputs)


def _features(plan: Plan) -> Stage:
    stores = [plan.store(name) for name in ["train_sp", *plan.eval_sets]]

    def inputs() -> dict[str, Any]:
        place = {"the recipe's folder": str(plan.data.resolve())}  # feats.scp holds absolute paths
        return place | _audio(plan, *plan.sets) | _files(*table_paths(plan.data / "train"))

    def outputs() -> dict[str, Any]:
        features = {str(store.folder): store.is_complete() and store.record() for store in stores}
        return features | _files(*table_paths(plan.data / "train_sp"))

    return Stage(
        "speed perturbation and features",
        plan.data / ".stages" / f"1-{stores[0].folder.name}.json",
        inputs,
        outputs,
        {link: target for store in stores for link, target in store.links().items()}
        | {plan.data / CMVN_FILE: stores[0].folder / CMVN_FILE},
    )


def _tokens(plan: Plan) -> Stage:
    return Stage(
        "tokens",
        plan.data / ".stages" / f"2-{plan.lang.name}.json",
        lambda: _files(plan.data / "train" / "text"),
        lambda: _files(*sorted(plan.lang.glob("*"))),
        {plan.data / "lang": plan.lang},
    )


def _lm(plan: Plan) -> Stage:
    def inputs() -> dict[str, Any]:
        texts = [plan.data / "train" / "text", *map(Path.absolute, plan.lm_texts)]
        sources = [Path(plan.options.lm)] if plan.options.lm else texts
        return _files(plan.lang / TOKENS_FILE, plan.data / "dev" / "text", *sources) | {
            "--encoding": plan.options.encoding
        }

    folders = [plan.lm, *filter(None, [plan.neural_lm])]
    stamp = plan.data / ".stages" / f"3-{'+'.join(folder.name for folder in folders)}.json"

    def outputs() -> dict[str, Any]:
        return _files(lm_file(plan.lm), *_neural_lm_files(plan))

    return Stage("language model", stamp, inputs, outputs, {plan.data / "lm": plan.lm})


def _neural_lm_files(plan: Plan) -> list[Path]:
    return neural_lm_files(plan.neural_lm) if plan.neural_lm else []


def _train(plan: Plan) -> Stage:
    experiment = plan.experiment

    def inputs() -> dict[str, Any]:
        settings = settings_setup(plan.train_config, plan.fbank, plan.options.seed)
        return (
            settings
            | data_setup(plan.store("train_sp"), plan.lang)
            | sounds_setup(plan.train_config.augment, experiment)
        )

    return Stage("training", _stamp(plan, "4"), inputs, lambda: _files(experiment.weights, experiment.card))


def _decode(plan: Plan) -> Stage:
    def inputs() -> dict[str, Any]:
        files = _files(plan.experiment.weights, lm_file(plan.lm), plan.data / "dev" / "text")
        files |= _files(*_neural_lm_files(plan), *([Path(plan.options.hotwords)] if plan.options.hotwords else []))
        files |= _recording_names(plan)
        files |= {"--lm-weights": True} if plan.options.lm_weights else {}
        return files | _audio(plan, *plan.eval_sets) | {"--decode-config": plan.decode_config.as_dict()}

    def outputs() -> dict[str, Any]:
        return _files(plan.experiment.search) | _decodings(plan, plan.decodings(), ["text", DECODE_FILE])

    return Stage("tuning and decoding", _stamp(plan, f"5{plan.experiment.suffix}"), inputs, outputs)


def _score(plan: Plan) -> Stage:
    return Stage(
        "scoring",
        _stamp(plan, f"6{plan.experiment.suffix}"),
        lambda: _references(plan) | _decodings(plan, plan.decodings(), ["text"]),
        lambda: _decodings(plan, plan.decodings(), ["wer", "cer", SCORE_FILE]),
    )


def _export_inputs(plan: Plan) -> dict[str, Any]:
    files = _files(plan.experiment.weights, plan.experiment.search)
    calibration = {"calibration_utterances": plan.export_config.calibration_utterances}
    return files | _audio(plan, *plan.sets) | _references(plan) | _recording_names(plan) | calibration


def _onnx(plan: Plan) -> Stage:
    return Stage(
        "ONNX export",
        _stamp(plan, "7"),
        lambda: _export_inputs(plan),
        lambda: _exported(plan, "onnx", ["_float", "_int8"]),
    )


def _rknn(plan: Plan) -> Stage:
    target, export = plan.options.target, plan.experiment.folder / "export"
    return Stage(
        f"{target} package",
        _stamp(plan, f"8-{target}"),
        lambda: _export_inputs(plan) | _files(export / "onnx" / MANIFEST_FILE) | plan.export_config.as_dict(),
        lambda: _exported(plan, target, [f"_{target}"]) | _files(export / f"{target}.tar.gz"),
    )


def _stamp(plan: Plan, name: str) -> Path:
    return plan.experiment.folder / ".stages" / f"{name}.json"
