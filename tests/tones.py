"""A recogniser that hears each word as a tone of its own, so that the right words and times are known."""

import numpy as np

from conformer_asr.base.config import FbankConfig, SearchConfig
from conformer_asr.base.frames import encoder_frames
from conformer_asr.features.fbank import Fbank
from conformer_asr.runtime.recognizer import Recognizer
from conformer_asr.search.searcher import Searcher
from conformer_asr.text.vocabulary import SPECIAL_TOKENS, Vocabulary

RATE = 16000
HERTZ = {"ONE": 300, "TWO": 700, "我": 1300, "们": 2200, "<noise>": 3500}
WORD_SECONDS = 0.3
FBANK = Fbank(FbankConfig())
VOCABULARY = Vocabulary([*SPECIAL_TOKENS, "▁ONE", "▁TWO", "我", "们", "<noise>"])


def tone(word):
    return (0.3 * np.sin(2 * np.pi * HERTZ[word] * np.arange(int(WORD_SECONDS * RATE)) / RATE)).astype(np.float32)


def speak(words, seconds):
    """`words` are by their start times."""
    samples = np.random.default_rng(0).normal(0, 1e-3, int(seconds * RATE)).astype(np.float32)
    for start, word in words.items():
        samples[int(start * RATE) :][: len(tone(word))] += tone(word)
    return samples


def tone_recognizer(max_frames=400):
    bins = np.array([FBANK(tone(word))[5].argmax() for word in HERTZ])

    def encode(features):
        frames = features[2::4][: encoder_frames(len(features), 4)]
        logits = np.full((len(frames), len(VOCABULARY)), -9, np.float32)
        logits[:, 0] = 0
        heard = (frames[:, bins] > 18) & (frames[:, bins] > frames.max(axis=1, keepdims=True) - 1)
        logits[heard.any(axis=1), len(SPECIAL_TOKENS)] = 2  # a rival, for the n-best list
        logits[:, len(SPECIAL_TOKENS) :][heard] = 6
        return logits, frames

    return Recognizer(FBANK, encode, Searcher(), 4, max_frames, VOCABULARY, SearchConfig())
