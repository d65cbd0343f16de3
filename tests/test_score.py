import random

import editdistance
import pytest

from conformer_asr.data.tables import write_table
from conformer_asr.score.align import CORRECT, GAP, align, word_units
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
