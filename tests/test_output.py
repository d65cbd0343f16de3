"""Word times, confidences, n-best lists, formats and long audio."""

import json
import math
import re
import tracemalloc
from dataclasses import replace
from itertools import groupby, pairwise, product

import av
import numpy as np
import pytest
import soundfile

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.frames import encoder_frames
from conformer_asr.base.outputs import read_json, write_lines
from conformer_asr.data.audio import Audio
from conformer_asr.data.reel import Reel
from conformer_asr.data.signals import Clip, Segment
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.decode.decoding import System, decode_share, write_decoding
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.pauses import cut_at_pauses
from conformer_asr.prepare.timed_text import read_subtitles
from conformer_asr.runtime.formats import FORMATS
from conformer_asr.runtime.recordings import Result, transcribe_clips
from conformer_asr.runtime.subtitles import LINE_COLUMNS, LONGEST_SECONDS, cues_of
from conformer_asr.runtime.transcript import Alternative, NBest, Transcript, Word
from conformer_asr.runtime.words import find_words
from conformer_asr.score.align import word_units
from conformer_asr.score.rates import score_files
from conformer_asr.search.alignment import align_tokens
from conformer_asr.search.searcher import Candidate, Searcher
from conformer_asr.text.normalise import join_units, split_units
from support import reference_program, run
from tones import FBANK, RATE, WORD_SECONDS, speak, tone_recognizer

RECOGNIZER = tone_recognizer()


def in_blocks(values, random, count=9):
    return np.split(values, np.sort(random.integers(0, len(values) + 1, count)))


def result_of(words, channel="A", end=1000):
    text = join_units(word.text for word in words)
    return Result("u", "r", channel, 0, end, Transcript(text, [Alternative(text, 0)], words))


@pytest.mark.parametrize("seed", range(20))
def test_the_alignment_is_the_likeliest_path(seed):
    random = np.random.default_rng(seed)
    log_probs = np.log(random.dirichlet(np.ones(3), 6))
    tokens = random.integers(1, 3, random.integers(4)).tolist()
    paths = (path for path in product(range(3), repeat=6) if [key for key, _ in groupby(path) if key] == tokens)
    found = np.zeros(6, int)
    for token, (first, last) in zip(tokens, align_tokens(log_probs, tokens), strict=True):
        found[first:last] = token
    assert tuple(found) == max(paths, key=lambda path: log_probs[range(6), path].sum())


def test_tokens_that_ctc_finds_impossible_still_get_a_frame_each():
    assert align_tokens(np.full((3, 2), -np.inf), [1, 1, 1]).tolist() == [[0, 1], [1, 2], [2, 3]]
    with pytest.raises(ValueError, match="do not fit"):
        align_tokens(np.zeros((1, 2)), [1, 1])


def test_a_confidence_is_the_mean_of_posteriors_and_agreement_and_a_word_lasts_while_it_sounds():
    spellings = ["", " ", "A", "B", " C", " 我 "]
    probabilities = np.full((12, 6), 1e-4)
    probabilities[:, 0] = 1
    for frame, token, probability in ((0, 1, 0.2), (1, 2, 0.8), (2, 3, 0.5), (9, 5, 0.9)):
        probabilities[frame, [0, token]] = 1 - probability, probability
    candidates = [Candidate((1, 2, 3, 5), 5 + math.log(3)), Candidate((4, 5), 5)]
    loud = np.isin(range(12), [1, 2, 3, 4, 8, 9, 10])
    words = find_words(candidates, np.log(probabilities), loud, 1, spellings, 0)
    assert words == [Word("AB", 1, 4, 0.575), Word("我", 9, 11, 0.95)]


@pytest.mark.parametrize("seed", range(5))
def test_the_nbest_list_of_several_pieces_has_their_best_combinations(seed):
    random, best = np.random.default_rng(seed), NBest(5)
    pieces = [list(zip(texts, -np.sort(random.random(3)), strict=True)) for texts in ("ABC", "我们你", "天地人")]
    for piece in pieces:
        best.append([*piece[:2], (piece[0][0], piece[1][1]), piece[2]])  # other tokens may spell the same text
    combined = [(join_units(text for text, _ in way), sum(score for _, score in way)) for way in product(*pieces)]
    expected = sorted(combined, key=lambda one: -one[1])[:5]
    assert best.alternatives() == [(text, pytest.approx(score)) for text, score in expected]


@pytest.mark.parametrize(("rate", "settings"), [(16000, {}), (44100, {}), (8000, {"type": "mfcc", "deltas": 2})])
@pytest.mark.parametrize("seconds", [0, 0.01, 1, 41.02, 83])
def test_features_in_blocks_are_those_of_the_whole(rate, settings, seconds):
    random, fbank = np.random.default_rng(0), Fbank(FbankConfig(**settings))
    samples = 0.1 * random.standard_normal(int(rate * seconds), np.float32)
    features = np.concatenate(list(fbank.of_blocks(in_blocks(samples, random), rate)))
    np.testing.assert_allclose(features, fbank.of_audio(Audio(samples, rate)), atol=0 if seconds < 40 else 1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_reel_gives_parts_that_overlap_or_run_past_the_end(seed):
    random, samples = np.random.default_rng(seed), np.arange(200)
    reel, starts = Reel(in_blocks(samples, random, 20)), sorted(random.integers(0, 220, 12))
    for start, next_start in pairwise(starts):
        end = start + random.integers(1, 80)
        assert [one for block in reel.part(start, end, next_start) for one in block] == samples[start:end].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_cuts_lose_no_frame_and_do_not_depend_on_the_blocks(seed):
    random = np.random.default_rng(seed)
    features = np.repeat(random.normal(10, 4, (40 + seed, 1)), 27, axis=0) * np.ones(80)
    stretches = [list(cut_at_pauses(blocks, FBANK, 200, 4)) for blocks in ([features], in_blocks(features, random))]
    whole, blockwise = ([(one.start, len(one.features)) for one in way] for way in stretches)
    assert whole == blockwise
    assert max(length for _, length in whole) <= 200
    assert sum(encoder_frames(length, 4) for _, length in whole) == encoder_frames(len(features), 4)
    assert len(list(cut_at_pauses([features[:200]], FBANK, 200, 4))) == 1


def sentences(starts):
    return {start + place * WORD_SECONDS: word for start in starts for place, word in enumerate(["ONE", "TWO"] * 2)}


def test_each_sentence_of_a_long_recording_is_a_piece_up_to_its_end():
    features = FBANK(speak(sentences([0.3, 2.3, 4.3, 6.3]), 8))
    starts = [one.start for one in cut_at_pauses([features], FBANK, 700, 4)]
    assert starts == pytest.approx([0, 190, 390, 590], abs=6)


@pytest.mark.parametrize(("power", "pieces"), [(0.5, 2), (2, 3)])
def test_the_decoder_judges_only_the_doubtful_pause(power, pieces):
    def decoder(tokens, memory):
        return np.full((1, tokens.shape[1] - 1), -(tokens.shape[1] ** (power - 1)))

    features = FBANK(speak(sentences([0.3, 1.88, 4.1]), 5.6))
    recognizer = replace(tone_recognizer(550), searcher=Searcher(decoder))
    lengths = [len(piece.memory) for piece in recognizer.pieces(features)]
    assert (len(lengths), sum(lengths)) == (pieces, encoder_frames(len(features), 4))


def test_a_long_file_has_its_words_at_their_times_in_bounded_memory(tmp_path):
    said = {1.0: "ONE", 1.5: "我", 5.0: "们", 9.1: "<noise>", 9.6: "TWO"}
    peaks = []
    for count in (18, 36):
        soundfile.write(tmp_path / "a.wav", np.tile(speak(said, 12), count), RATE)
        clip = Clip(WavEntry(str(tmp_path / "a.wav")))
        tracemalloc.start()
        (result,) = transcribe_clips(RECOGNIZER, [("a", clip)], 3, True).results
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
    assert result.transcript.text == " ".join(["ONE 我们 <noise> TWO"] * count)
    times = [(12 * turn + start, 12 * turn + start + WORD_SECONDS) for turn in range(count) for start in said]
    np.testing.assert_allclose([word[1:3] for word in result.transcript.words], times, atol=0.07)
    assert min(word.confidence for word in result.transcript.words) > 0.9


def test_plain_text_aligns_nothing(monkeypatch):
    monkeypatch.setattr("conformer_asr.runtime.words.align_tokens", None)
    assert RECOGNIZER.transcript([FBANK(speak({0.2: "TWO"}, 1))])[::2] == ("TWO", None)


def test_a_bad_segment_and_damage_after_the_last_one_are_named(tmp_path):
    samples = speak({}, 70)
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    clips = [
        (key, Clip(WavEntry(str(tmp_path / "a.wav")), Segment("a", 69, end))) for key, end in (("x", 70), ("y", 71))
    ]
    with pytest.raises(UserError, match=r"utterance y: .* runs past the end"):
        transcribe_clips(RECOGNIZER, clips, 1, False)
    samples[-1] = np.nan
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    with pytest.raises(UserError, match="NaN"):
        transcribe_clips(RECOGNIZER, [("x", clips[0][1]._replace(segment=Segment("a", 0, 1)))], 1, False)


@pytest.mark.parametrize("seed", range(10))
def test_cues_keep_every_word_and_are_short_and_in_order(seed):
    random, words, time = np.random.default_rng(seed), [], 0
    for _ in range(300):
        start = time + random.choice([0, 0.1, 2], p=[0.9, 0.08, 0.02])
        time = start + random.uniform(0.04, 0.5)
        words.append(Word("我" if random.random() < seed / 9 else "W" * random.integers(1, 15), start, time, 1))
    cues = cues_of([result_of(words, end=time)])
    assert split_units(" ".join(line for cue in cues for line in cue.lines)) == [word.text for word in words]
    assert all(first.end <= second.start for first, second in pairwise(cues))
    assert cues[-1].end == time
    for start, end, _, lines in cues:
        assert 0 < end - start <= LONGEST_SECONDS
        assert len(lines) <= 2
        assert max(len(line) + line.count("我") for line in lines) <= LINE_COLUMNS


def test_subtitles_of_a_call_are_in_order_of_time_and_name_the_channel():
    call = [result_of([Word("YES", 3599.9996, 3600.2, 1)], "A", 4000), result_of([Word("我", 1, 2.5, 1)], "B")]
    srt = ["1", "00:00:01,000 --> 00:00:02,500", "B: 我", "", "2", "01:00:00,000 --> 01:00:01,000", "A: YES", ""]
    assert list(FORMATS["srt"].lines(call)) == srt
    assert list(FORMATS["vtt"].lines(call))[:4] == ["WEBVTT", "", "00:00:01.000 --> 00:00:02.500", "<v B>我"]


@pytest.mark.parametrize("name", ["srt", "vtt"])
def test_tags_stay_text_in_subtitles(tmp_path, name):
    texts = ["<unk>", "<b>", "<script>", "<a-->", "DON'T", "我"]
    path = tmp_path / f"a.{name}"
    write_lines(path, FORMATS[name].lines([result_of([Word(text, 1, 2, 1) for text in texts])]))
    (cue,) = read_subtitles(path, None)
    assert (cue.start, cue.end, split_units(cue.text)) == (1, 2, texts)
    with av.open(str(path)) as player:
        (shown,) = (one.dialogue.decode() for packet in player.demux() if packet.size for one in packet.decode())
    assert split_units(shown) == texts


def test_a_ctm_has_the_words_that_are_scored():
    words = [Word("A'", 1, 2, 0.5), Word("<unk>", 2, 3, 1), Word("'", 3, 4, 1), Word("B.C", 10, 11, 1)]
    lines = ["r A 1.000 1.000 A 0.5000", "r A 10.000 0.500 B 1.0000", "r A 10.500 0.500 C 1.0000"]
    assert FORMATS["ctm"].lines([result_of(words)]) == lines


@pytest.fixture
def call(tmp_path):
    """The ids are not in order of time, and the references differ from what is said."""
    left = speak({1: "ONE", 1.5: "TWO", 10.2: "我", 10.6: "们", 11.2: "<noise>"}, 13)
    soundfile.write(tmp_path / "call.wav", np.stack([left, speak({2.5: "TWO", 3: "ONE"}, 13)], axis=1), RATE)
    soundfile.write(tmp_path / "quiet.wav", np.zeros(RATE), RATE)
    tables = {
        "wav.scp": {"z": tmp_path / "call.wav", "y": tmp_path / "call.wav", "B": tmp_path / "quiet.wav"},
        "reco2file_and_channel": {"z": "sw1 A", "y": "sw1 B"},
        "segments": {"a": "z 10 -1", "b": "y 2.25 4", "c": "z 0.5 2.5", "d": "B 0 1", "e": "z 5 5.01", "f": "z 6 6.15"},
        "text": {"a": "你们 [laugh]", "b": "two", "c": "One, two three.", "d": "one", "e": "", "f": ""},
    }
    for name, table in tables.items():
        write_table(tmp_path / "data" / name, table)
    return tmp_path / "data"


def decode(data, jobs=1, recognizer=RECOGNIZER):
    shares = [decode_share(System(recognizer, "tones", "", 0), data, job + 1, jobs) for job in range(jobs)]
    write_decoding(json.loads(json.dumps(shares)), data, data.with_name("decode"))
    return data.with_name("decode")


def test_a_decoding_has_a_ctm_in_recording_time_and_the_same_files_from_any_number_of_jobs(call):
    folder = decode(call)
    rows = [line.split() for line in (folder / "ctm").read_text().splitlines()]
    expected = [("A", 1, "ONE"), ("A", 1.5, "TWO"), ("A", 10.2, "我"), ("A", 10.6, "们"), ("B", 2.5, "TWO")]
    assert [(row[0], row[1], float(row[2]), row[4]) for row in rows] == [
        ("sw1", channel, pytest.approx(start, abs=0.07), word) for channel, start, word in [*expected, ("B", 3, "ONE")]
    ]
    nbest = [line.split("\t") for line in (folder / "nbest").read_text().splitlines()]
    texts = {"a": "我们 <noise>", "b": "TWO ONE", "c": "ONE TWO", "d": "", "e": "", "f": ""}
    assert {key: text for key, rank, _, text in nbest if rank == "1"} == read_table(folder / "text") == texts
    assert len(nbest) > len(texts)
    assert 1e7 < read_json(folder / "decode.json")["peak_bytes"] < 1e11
    files = {name: (folder / name).read_text() for name in ("text", "ctm", "nbest")}
    for jobs in (2, 9):
        assert {name: (decode(call, jobs) / name).read_text() for name in files} == files


def test_sclite_counts_the_errors_that_we_count(call):
    sctk, folder, texts = reference_program("sctk"), decode(call), read_table(call / "text")
    places = {"d": "B A s 0 1", "c": "sw1 A s .5 2.5", "a": "sw1 A s 10 13", "b": "sw1 B t 2.25 4"}
    write_lines(folder / "stm", (" ".join([place, *word_units(texts[key])]) for key, place in places.items()))
    report = run(
        sctk, "sclite", "-e", "utf-8", "-r", "stm", "stm", "-h", "ctm", "ctm", "-o", "rsum", "stdout", cwd=folder
    )
    _, words, _, substituted, deleted, inserted, errors = re.findall(r"\d+", report.partition("| Sum")[2])[:7]
    score_files(call / "text", folder / "text", folder)
    assert f"[ {errors} / {words}, {inserted} ins, {deleted} del, {substituted} sub ]" in (folder / "wer").read_text()
    assert (words, substituted, deleted, inserted) == ("7", "1", "2", "1")


def test_a_model_without_times_leaves_no_earlier_ctm(call):
    assert (decode(call) / "ctm").exists()
    timeless = tone_recognizer()
    vars(timeless)["has_times"] = False
    assert sorted(path.name for path in decode(call, 1, timeless).iterdir()) == ["decode.json", "nbest", "text"]
