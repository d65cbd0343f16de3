#!/usr/bin/env python3
"""Makes the demo corpus, local/demo/corpus, with espeak-ng. Its output is committed, so users never run this.

The three sets share no voice and no sentence.
"""

import itertools
import random
import subprocess
from pathlib import Path

import numpy as np
import soundfile

from conformer_asr.base.outputs import atomic_dir
from conformer_asr.data.audio import decode_recording
from conformer_asr.data.tables import write_table

RATE = 16000
OPUS_COMPRESSION = 0.972  # libsndfile's scale; about 13 kbit/s
UTTERANCES = {"train": 720, "dev": 60, "test": 100}
VOICES = {
    "train": "m1 m2 m4 m5 m7 m8 f1 f3 f5 Alex Andrea Annie Denis Gene Lee Mario Michael aunty linda max paul steph",
    "dev": "m6 f4 john anika",
    "test": "m3 f2 robert belinda david Alicia",
}
ACCENTS = ("en-us", "en-gb")

ROOMS = ("kitchen", "bedroom", "garage", "office", "garden", "hall")
DEVICES = ("light", "fan", "heater", "radio", "camera")
NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
OPENINGS = ("", "please", "now")
COMMANDS = (
    (OPENINGS, ("turn", "switch"), ("on", "off"), ("the",), ROOMS, DEVICES),
    (OPENINGS, ("open", "close", "lock"), ("the",), ROOMS, ("door", "window")),
    (("set", "start"), ("a timer for",), NUMBERS, ("seconds", "minutes", "hours")),
    (("set the",), ROOMS, ("volume", "level"), ("to",), NUMBERS),
    (("play", "stop"), ("some", "the"), ("music", "news", "jazz"), ("in the",), ROOMS),
)


def draw_sentences(rng: random.Random) -> dict[str, list[str]]:
    """Splits the sentences of each kind of command between the sets, then draws from the kinds in turn."""
    pools: dict[str, list[list[str]]] = {name: [] for name in UTTERANCES}
    for slots in COMMANDS:
        sentences = [" ".join(filter(None, words)) for words in itertools.product(*slots)]
        rng.shuffle(sentences)
        dev_end, test_end = (
            count // len(COMMANDS) for count in (UTTERANCES["dev"], UTTERANCES["dev"] + UTTERANCES["test"])
        )
        pools["dev"].append(sentences[:dev_end])
        pools["test"].append(sentences[dev_end:test_end])
        pools["train"].append(sentences[test_end:])
    drawn = {}
    for name, count in UTTERANCES.items():
        in_turn = itertools.chain.from_iterable(zip(*map(itertools.cycle, pools[name]), strict=True))
        drawn[name] = list(itertools.islice(in_turn, count))
        rng.shuffle(drawn[name])
    return drawn


def speak(sentence: str, voice: str, rng: random.Random) -> np.ndarray:
    options = ["-v", f"{rng.choice(ACCENTS)}+{voice}", "-s", str(rng.randint(150, 190)), "-p", str(rng.randint(35, 65))]
    wav = subprocess.run(["espeak-ng", *options, "-z", "--stdout", sentence], capture_output=True, check=True).stdout
    speech = decode_recording(wav, sentence).audio.resampled(RATE)
    speech = speech * rng.uniform(0.2, 0.8) / np.abs(speech).max()
    padded = np.pad(speech, [int(rng.uniform(0.05, 0.25) * RATE) for _ in range(2)])
    # A faint noise floor, because no microphone gives digital silence.
    return padded + np.random.default_rng(rng.getrandbits(32)).normal(0, rng.uniform(2e-4, 2e-3), len(padded))


def main() -> None:
    rng = random.Random(0)
    with atomic_dir(Path(__file__).parent / "corpus") as corpus:
        for name, sentences in draw_sentences(rng).items():
            texts = {}
            for number, (sentence, voice) in enumerate(zip(sentences, itertools.cycle(VOICES[name].split()))):
                key = f"{voice.lower()}-{number:03d}"
                path = corpus / name / voice.lower() / f"{key}.opus"
                path.parent.mkdir(parents=True, exist_ok=True)
                samples = speak(sentence, voice, rng)
                soundfile.write(path, samples, RATE, format="OGG", subtype="OPUS", compression_level=OPUS_COMPRESSION)
                texts[key] = sentence.upper()
            write_table(corpus / name / "text", texts)


if __name__ == "__main__":
    main()
