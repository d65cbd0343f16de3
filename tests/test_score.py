import random
import re
from collections import Counter
from itertools import product

import editdistance
import numpy as np
import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import read_json
from conformer_asr.data.tables import write_table
from conformer_asr.score.align import CORRECT, GAP, align, word_units
from conformer_asr.score.bootstrap import chance_of_gap, interval, resampled_rates
from conformer_asr.score.details import read_alignments, read_operations, read_tallies
from conformer_asr.score.rates import score_files
from scored import garbled
from support import ROOT, reference_program, run

SCORE = ROOT / "steps/score.sh"


def random_texts(rng, count):
    return {f"u{index}": " ".join(rng.choices(["A", "B", "AB", "CA"], k=rng.randrange(9))) for index in range(count)}


def score(folder, references, hypotheses, status=0):
    write_table(folder / "ref", references)
    write_table(folder / "hyp", hypotheses)
    return run(SCORE, folder / "ref", folder / "hyp", folder / "out", status=status)


def compute_wer(folder):
    output = run(reference_program("compute-wer"), "--text", "--mode=all", "ark:ref", "ark:hyp", cwd=folder)
    return output.splitlines()[-3:]


@pytest.mark.parametrize("missing", [0, 3])
def test_the_output_equals_compute_wer(tmp_path, missing):
    rng = random.Random(missing)
    references, hypotheses = random_texts(rng, 2000), random_texts(rng, 2000 - missing)
    score(tmp_path, references, hypotheses, status=int(missing > 0))
    assert (tmp_path / "out/wer").read_text().splitlines() == compute_wer(tmp_path)
    for name, texts in (("ref", references), ("hyp", hypotheses)):
        write_table(tmp_path / name, {key: " ".join(text.replace(" ", "")) for key, text in texts.items()})
    assert (tmp_path / "out/cer").read_text().splitlines() == compute_wer(tmp_path)


def test_alignments_are_minimal_and_complete():
    rng = random.Random(0)
    for reference, hypothesis in zip(random_texts(rng, 500).values(), random_texts(rng, 500).values(), strict=True):
        edits = align(reference.split(), hypothesis.split())
        assert [edit.reference for edit in edits if edit.reference != GAP] == reference.split()
        assert [edit.hypothesis for edit in edits if edit.hypothesis != GAP] == hypothesis.split()
        assert sum(edit.kind != CORRECT for edit in edits) == editdistance.eval(reference.split(), hypothesis.split())


def test_mixed_text_counts_characters_and_words():
    assert word_units("我们用 wifi [noise]") == ["我", "们", "用", "WIFI"]


def test_both_sides_are_normalised_and_insertions_count_against_an_empty_reference(tmp_path):
    score(tmp_path, {"a": "Hello, <unk> world!", "b": ""}, {"a": "HELLO [noise] word", "b": "oh"})
    assert (tmp_path / "out/wer").read_text().startswith("%WER 100.00 [ 2 / 2, 1 ins, 0 del, 1 sub ]\n%SER 100.00")
    rows = [line.split() for line in (tmp_path / "out/wer_details/per_utt").read_text().splitlines()]
    assert rows[:2] == [["a", "ref", "HELLO", "WORLD"], ["a", "hyp", "HELLO", "WORD"]]
    assert rows[2:4] == [["a", "op", "C", "S"], ["a", "#csid", "1", "1", "0", "0"]]
    assert "insertion *** OH 1" in " ".join((tmp_path / "out/wer_details/ops").read_text().split())


def test_a_failure_leaves_no_earlier_score(tmp_path):
    score(tmp_path, {"a": "X"}, {"a": "X"})
    assert "no words" in score(tmp_path, {"a": ""}, {"a": "X"}, status=1)
    assert not (tmp_path / "out/wer").exists()


def score_here(folder, references, hypotheses):
    write_table(folder / "ref", references)
    write_table(folder / "hyp", hypotheses)
    score_files(folder / "ref", folder / "hyp", folder / "out")
    return read_json(folder / "out/score.json")


def test_long_utterances_split_their_errors_as_compute_wer_does(tmp_path):
    rng = random.Random(0)
    references = {f"u{length}": " ".join(rng.choices("ABC", k=length)) for length in (29, 30, 31, 63, 64, 65, 3000)}
    score_here(tmp_path, references, garbled(rng, references, 0.5, "ABC"))
    assert (tmp_path / "out/wer").read_text().splitlines() == compute_wer(tmp_path)


def test_the_details_have_kaldis_layout(tmp_path):
    write_table(tmp_path / "utt2spk", {"a": "anna", "b": "bo"})
    score_here(tmp_path, {"a": "GOOD DAY TO YOU", "b": ""}, {"a": "GOOD DAYS YOU", "b": "OH"})
    per_utt, per_spk, ops = (
        (tmp_path / "out/wer_details" / name).read_text().splitlines() for name in ("per_utt", "per_spk", "ops")
    )
    assert per_utt[:4] == [
        "a ref  GOOD   DAY   TO  YOU",
        "a hyp  GOOD  DAYS  ***  YOU",
        "a op     C     S    D    C ",
        "a #csid 2 1 0 1",
    ]
    assert per_spk[:3] == [
        "SPEAKER         id       #SENT      #WORD       Corr        Sub        Ins        Del        Err      S.Err",
        "anna            raw          1          4          2          1          0          1          2          1",
        "anna            sys          1          4      50.00      25.00       0.00      25.00      50.00     100.00",
    ]
    assert [line.split()[:2] for line in per_spk[3:]] == [["bo", "raw"], ["SUM", "raw"], ["SUM", "sys"]]
    assert ops[2:] == [
        "deletion        TO     ***    1",
        "insertion      ***      OH    1",
        "substitution   DAY    DAYS    1",
    ]


def test_the_details_read_back_as_they_were_aligned(tmp_path):
    rng = random.Random(1)
    words = ["REF", "HYP", "C", "我", "们", "É", "A" * 30]
    keys = ["ref", "#csid", "SUM", "语音", "<b>", *map(str, range(200))]
    references, hypotheses = ({key: " ".join(rng.choices(words, k=rng.randrange(5))) for key in keys} for _ in "rh")
    score_here(tmp_path, references, hypotheses)
    expected = {key: align(references[key].split(), hypotheses[key].split()) for key in keys}
    assert read_alignments(tmp_path / "out", keys) == expected
    assert read_operations(tmp_path / "out") == Counter(edit for edits in expected.values() for edit in edits)
    errors = {key: sum(edit.kind != CORRECT for edit in edits) for key, edits in expected.items()}
    assert {key: tally.errors for key, tally in read_tallies(tmp_path / "out").items()} == errors


def test_the_mixed_rate_has_a_chinese_and_an_english_part(tmp_path, capsys):
    record = score_here(tmp_path, {"a": "我们用 wifi", "b": "open 门"}, {"a": "我们用歪", "b": "open 门 吧 now"})
    assert [record[name] for name in ("wer", "chinese", "english", "ser")] == [[3, 6], [1, 4], [2, 2], [2, 2]]
    assert "mixed error rate: Chinese 25.00 [ 1 / 4 ], English 100.00 [ 2 / 2 ]" in capsys.readouterr().out


def test_the_interval_is_that_of_compute_wer_bootci_and_repeats(tmp_path):
    rng = random.Random(0)
    references = random_texts(rng, 300)
    hypotheses = garbled(rng, references, 0.2, ["A", "B"])
    record = score_here(tmp_path, references, hypotheses)
    assert score_here(tmp_path, references, hypotheses) == record
    theirs = run(reference_program("compute-wer-bootci"), "ark:ref", "ark:hyp", cwd=tmp_path).splitlines()[-1]
    ours = (tmp_path / "out/wer_details/wer_bootci").read_text().strip()
    number = re.compile(r"\d+\.\d\d")
    assert number.sub("", ours) == number.sub("", theirs)
    assert list(map(float, number.findall(ours))) == pytest.approx(list(map(float, number.findall(theirs))), abs=0.08)


def test_the_interval_of_a_large_set_is_the_binomial_one():
    errors = np.arange(100_000) % 10 == 0
    reach = 196 * (0.1 * 0.9 / len(errors)) ** 0.5
    assert interval(resampled_rates(errors, np.ones(len(errors), int))) == pytest.approx(
        (10 - reach, 10 + reach), abs=0.01
    )


def test_an_interval_is_finite_and_not_negative_on_a_tiny_set(tmp_path):
    low, high = score_here(tmp_path, {"a": "X Y", "b": "", "c": "X"}, {"a": "X Y", "b": "OH", "c": "X"})["interval"]
    assert low == 0
    assert 33 < high < 300


@pytest.mark.parametrize("differences", [[5], [0, 0], [1, 1, 1, 1, 1, 1], [3, -1, 2, 0, 2, 1, -1, 4], [-2, -2, 1, -7]])
def test_the_chance_of_a_gap_is_that_of_trying_every_swap(differences):
    totals = np.array(list(product([-1, 1], repeat=len(differences)))) @ differences
    assert chance_of_gap(np.array(differences)) == pytest.approx(
        np.mean(abs(totals) >= abs(sum(differences))), abs=0.015
    )


@pytest.mark.parametrize("name", ["wer", "cer", "wer_details"])
def test_a_folder_of_the_users_with_an_outputs_name_is_kept(tmp_path, name):
    mine = tmp_path / name / "ref"
    write_table(mine, {"u": "A"})
    with pytest.raises(UserError, match=name):
        score_files(mine, mine, tmp_path)
    assert mine.read_text() == "u A\n"
