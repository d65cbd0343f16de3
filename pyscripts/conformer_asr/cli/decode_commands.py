"""The commands behind steps/tune_search.sh and steps/decode.sh, which document their arguments."""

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


COMMANDS = (tune,)
