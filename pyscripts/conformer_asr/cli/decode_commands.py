"""The commands behind steps/tune_search.sh and steps/decode.sh, which document their arguments."""

import os
from pathlib import Path


def tune(
    exp: Path,
    lm: Path,
    dev: Path,
    work: Path,
    job: int,
    jobs: int,
    *,
    config: Path,
    decode_name: str = "",
    method: str = "",
    lm_weights: str = "",
    hotwords: Path | None = None,
    neural_lm: Path | None = None,
) -> None:
    """Job 0 comes last, and gathers the others' results."""
    from conformer_asr.base.config import DecodeConfig
    from conformer_asr.base.experiment import Experiment
    from conformer_asr.base.jobs import load_shares, save_share
    from conformer_asr.decode.tuning import Tuning

    settings = DecodeConfig.load(config).with_options(method, lm_weights)
    tuning = Tuning(Experiment(exp, decode_name), settings, lm, hotwords, neural_lm)
    if job:
        from conformer_asr.decode.torch_model import torch_recognizer

        save_share(work, job, tuning.share(torch_recognizer(tuning.experiment, tuning.start), dev, job, jobs))
    else:
        tuning.finish(load_shares(work, jobs), each_lm_weight=bool(lm_weights))


def decode_job(
    model: Path, data_dir: Path, work: Path, job: int, jobs: int, *, precision: str, decode_name: str, variants: bool
) -> None:
    from conformer_asr.base.experiment import Experiment
    from conformer_asr.base.jobs import save_share
    from conformer_asr.decode.decoding import decode_variants, open_system

    system = open_system(model, precision, decode_name)
    searches = Experiment(model, decode_name).variants() if variants else {}
    save_share(work, job, decode_variants(system, searches, data_dir, job, jobs))


def decode_finish(data_dir: Path, work: Path, jobs: int, folder: Path) -> None:
    from conformer_asr.base.jobs import load_shares
    from conformer_asr.decode.decoding import write_decoding

    shares = load_shares(work, jobs)
    for variant in shares[0]:
        place = Path(f"{os.path.abspath(folder)}_{variant}") if variant else folder
        write_decoding([share[variant] for share in shares], data_dir, place)


COMMANDS = (tune, decode_job, decode_finish)
