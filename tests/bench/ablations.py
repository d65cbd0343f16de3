"""Trains variants of the tiny preset on AN4 for equal times, on one thread each, and tables their greedy dev WER.

Finished runs in WORK are kept. Run it on an idle machine, with a core for each job.
"""

import argparse
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))

from conformer_asr.data.audio import AUDIO_SUFFIXES
from conformer_asr.recipe.template import init_recipe
from processes import output_of
from time_to_wer import greedy_wer

NO_SPEC_AUGMENT = dict.fromkeys(
    ["frequency_masks", "time_masks_per_second", "time_warp", "frequency_warp", "equaliser"], 0
)
VARIANTS = {  # the seed, and the changes to the preset
    **{f"preset-seed{seed}": (seed, {}) for seed in range(3)},
    **{
        f"adamw-{rate}-{batch}s": (0, {"optimizer": {"name": "adamw", "learning_rate": rate}, "batch_seconds": batch})
        for rate, batch in ((0.003, 60), (0.006, 60), (0.002, 15), (0.005, 15))
    },
    "no-convolution": (0, {"model": {"convolution": False}}),
    **{f"kernel-{size}": (0, {"model": {"kernel_size": size}}) for size in (7, 31)},
    "no-speed-perturbation": (0, {"augment": {"speed_perturbation": False}}),
    "no-spec-augment": (0, {"spec_augment": NO_SPEC_AUGMENT}),
    "multi-condition": (0, {"augment": {"noise_dir": "noise/train", "rir_dir": "rir/train"}}),
}


def prepare(work, options):
    init_recipe(work)
    for kind in ("noise", "rir"):  # dev hears other files than training
        files = sorted(path for path in getattr(options, kind).rglob("*") if path.suffix in AUDIO_SUFFIXES)
        for number, path in enumerate(files):
            folder = work / kind / ("dev" if number % 3 == 2 else "train")
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
    output_of(work / "run.sh", "--corpus", "an4", "--corpus-dir", options.an4.resolve(), "--stop-stage", 2)
    output_of(work / "steps/make_fbank.sh", "--arks", "false", work / "data/an4/train_sp")
    sounds = ["--noise-dir", work / "noise/dev", "--rir-dir", work / "rir/dev", "--snr", "5:15"]
    output_of(work / "steps/add_noise.sh", *sounds, work / "data/an4/dev", work / "data/noisy_dev")
    output_of(work / "steps/make_fbank.sh", work / "data/noisy_dev")


def train(work, name, minutes):
    seed, changes = VARIANTS[name]
    config = yaml.safe_load((work / "conf/train/tiny.yaml").read_text())
    config |= {key: config.get(key, {}) | new if isinstance(new, dict) else new for key, new in changes.items()}
    (work / f"{name}.yaml").write_text(yaml.safe_dump(config))
    options = ["--config", work / f"{name}.yaml", "--seed", seed, "--minutes", minutes, "--device", "cpu"]
    folders = [work / "data/an4" / folder for folder in ("train_sp", "dev", "lang")]
    output_of(work / "steps/train.sh", *options, *folders, work / "exp" / name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda name: Path(name).resolve())
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    for name in ("an4", "noise", "rir"):
        parser.add_argument(f"--{name}", type=Path, required=True, metavar="DIR")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    work = options.work
    if not (work / "data/noisy_dev/feats.scp").exists():
        prepare(work, options)
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda name: train(work, name, options.minutes), options.variants))
    print("| Variant | Dev WER % | Noisy dev WER % |\n|---|---|---|")
    for name in options.variants:
        clean, noisy = (greedy_wer(work / "exp" / name, work / "data" / dev) for dev in ("an4/dev", "noisy_dev"))
        print(f"| {name} | {clean:.1f} | {noisy:.1f} |")


if __name__ == "__main__":
    main()
