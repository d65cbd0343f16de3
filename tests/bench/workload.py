"""The sizes and the timing that both sides of a benchmark share. It imports neither side."""

import json
import statistics
import time

import numpy as np

DIM, HEADS, FFN_DIM, ENCODER_LAYERS, DECODER_LAYERS, KERNEL, TOKENS = 256, 4, 1024, 12, 6, 31, 5000
BATCH, SECONDS, BINS, TOKENS_PER_UTTERANCE = 4, 12, 80, 40
FRAMES = 100 * SECONDS


def features(batch, seed=0):
    return np.random.default_rng(seed).standard_normal((batch, FRAMES, BINS), np.float32)


def transcripts():
    return np.random.default_rng(0).integers(3, TOKENS - 1, (BATCH, TOKENS_PER_UTTERANCE))


def report_speed(work, audio_seconds, repeats):
    """Prints seconds of audio per CPU second: the median of `repeats` calls, after two to warm up."""
    times = []
    for _ in range(2 + repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    print(json.dumps(audio_seconds / statistics.median(times[2:])))


def timed(work, items):
    """The result for each item, and the CPU seconds of all, after one call to warm up."""
    work(items[0])
    started = time.process_time()
    return list(map(work, items)), time.process_time() - started
