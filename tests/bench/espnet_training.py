"""Trains ESPnet's Conformer until its greedy WER on dev is low enough, and prints the CPU seconds that took.

Usage, in ESPnet's environment: espnet_training.py DATA.pickle PRECISION PEAK_RATE TARGET_WER MAX_SECONDS
"""

import copy
import itertools
import pickle
import sys
import time
from collections import deque
from pathlib import Path

import editdistance
import numpy as np
import torch
from espnet2.asr.specaug.specaug import SpecAug
from espnet2.schedulers.warmup_lr import WarmupLR
from torch.nn.utils.rnn import pad_sequence

from espnet_peer import conformer

BATCH_FRAMES, WARMUP_STEPS, STEPS_BETWEEN_CHECKS, AVERAGED_CHECKS = 3000, 400, 100, 3


def batches_of(utterances):
    groups = [[]]
    for features, tokens, _ in sorted(utterances, key=lambda one: len(one[0])):
        if len(features) * (len(groups[-1]) + 1) > BATCH_FRAMES:
            groups.append([])
        groups[-1].append((torch.from_numpy(features), torch.tensor(tokens)))
    for group in groups:
        features, tokens = zip(*group, strict=True)
        lengths = [torch.tensor(list(map(len, column))) for column in (features, tokens)]
        yield pad_sequence(features, True), lengths[0], pad_sequence(tokens, True, -1), lengths[1]


@torch.no_grad()
def greedy_wer(model, states, data):
    """Of the mean of some weights, as ESPnet's recipes average theirs."""
    model.load_state_dict({name: sum(state[name] for state in states) / len(states) for name in states[0]})
    errors = 0
    for features, _, words in data["dev"]:
        memory, _ = model.encode(torch.from_numpy(features)[None], torch.tensor([len(features)]))
        ids = [index for index, _ in itertools.groupby(model.ctc.argmax(memory)[0].tolist()) if index]
        errors += editdistance.eval(words, "".join(data["tokens"][index] for index in ids).replace("▁", " ").split())
    return 100 * errors / sum(len(words) for _, _, words in data["dev"])


def main(path, precision, peak_rate, target, max_seconds):
    data = pickle.loads(Path(path).read_bytes())
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    masks = SpecAug(apply_time_warp=False, freq_mask_width_range=10, time_mask_width_range=10)
    sizes = {"dim": 96, "ffn_dim": 256, "layers": 6, "decoder_layers": 1, "kernel": 15}
    model = conformer(tokens=len(data["tokens"]), ctc_weight=0.7, specaug=masks, **sizes)
    spare = copy.deepcopy(model).eval()
    optimizer = torch.optim.Adam(model.parameters(), float(peak_rate), fused=True)
    schedule = WarmupLR(optimizer, WARMUP_STEPS)
    batches, random = list(batches_of(data["train"])), np.random.default_rng(0)
    places = itertools.chain.from_iterable(random.permutation(len(batches)) for _ in itertools.count())
    seconds, states = 0.0, deque(maxlen=AVERAGED_CHECKS)
    while seconds < float(max_seconds):
        started = time.process_time()
        for place in itertools.islice(places, STEPS_BETWEEN_CHECKS):
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
                loss = model(*(tensor.clone() for tensor in batches[place]))[0]
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5, foreach=True)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        seconds += time.process_time() - started
        states.append(copy.deepcopy(model.state_dict()))
        wer = min(greedy_wer(spare, [states[-1]], data), greedy_wer(spare, states, data))
        print(f"ESPnet, rate {peak_rate}: {wer:.1f}% after {seconds:.0f} s", file=sys.stderr, flush=True)
        if wer <= float(target):
            break
    print(seconds if wer <= float(target) else "inf")


if __name__ == "__main__":
    main(*sys.argv[1:])
