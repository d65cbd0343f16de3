"""What run.sh prints last: the scores, where the files are, and what to try next."""

import os
import shlex
from pathlib import Path

from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import Clip
from conformer_asr.recipe.options import LAST_STAGE, ONNX_STAGE, SCORING_STAGE
from conformer_asr.recipe.plan import Plan
from conformer_asr.recipe.reruns import stage_is_current
from conformer_asr.score.report import REPORT_FILE
from conformer_asr.score.results import write_results


def summary(plan: Plan) -> list[str]:
    experiment, last = plan.experiment, plan.last_stage
    export = experiment.folder / "export"
    lines = []
    places = {"Data": plan.data}
    if experiment.weights.exists():
        places["Model"] = experiment.weights
    if last >= SCORING_STAGE or experiment.results.exists():  # an earlier report may be outdated now
        results = write_results(experiment)
    if last >= SCORING_STAGE:
        lines += [*results.table, *results.remarks, ""]
        places |= {"Results": experiment.results, "Report": experiment.folder / REPORT_FILE}
    if last >= ONNX_STAGE:
        places["ONNX bundle"] = export / "onnx"
    if stage_is_current(plan, LAST_STAGE):
        places["Board package"] = export / f"{plan.options.target}.tar.gz"
    lines += [f"{name + ':':15}{path}" for name, path in places.items()]

    if last >= ONNX_STAGE:
        test = plan.data / plan.eval_sets[-1]
        sample = next(iter(read_signals(test).values()))
        if isinstance(sample, Clip) and not sample.wav.is_pipe:
            command = ["utils/conformer-asr", "transcribe", str(export / "onnx"), _short(sample.wav.source)]
        else:
            command = ["steps/decode.sh", str(export / "onnx"), str(test), str(experiment.folder / "trial")]
    elif last == SCORING_STAGE and plan.run.decode_name:
        folder = f"{experiment.folder}/decode_{plan.eval_sets[-1]}"
        pair = ["compare", folder, folder + experiment.suffix]
        command = ["utils/conformer-asr", *(pair if os.path.isdir(folder) else ["results"])]
    else:
        command = ["./run.sh", "--corpus", plan.run.corpus, "--tag", plan.run.tag, "--stage", str(last + 1)]
        command += ["--decode-name", plan.run.decode_name] if plan.run.decode_name else []
    return ["", *lines, "", f"Next: {shlex.join(command)}"]


def _short(path: str) -> str:
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path
