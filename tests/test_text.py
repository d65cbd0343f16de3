import hashlib
import random

import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.text.normalise import normalise
from conformer_asr.text.pinyin import pinyin_units
from conformer_asr.text.tokenizer import Tokenizer, train_tokenizer
from conformer_asr.text.vocabulary import UNKNOWN_ID
from support import AWKWARD_NAME, DEMO, ROOT, run

CLEAN = "a1 HELLO WORLD\nb2 我们用 WIFI\nc3\n"
SENTENCES = ["turn on the light", "don't turn off the fan [noise]", "我们用 wifi", "打开 light 吧"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello,  world!", "HELLO WORLD"),
        ("don’t say 'yes'--ever", "DON'T SAY YES EVER"),
        ("ＷｉＦｉ\u3000１２３", "WIFI 123"),
        ("3.5 at 10:30. 007", "3.5 AT 10:30 007"),
        ("我们 用wifi，好 吗？", "我们用 WIFI 好吗"),
        ("<s> a <UNK> b[Noise] </s>", "A <unk> B [noise]"),
        ("cafe\u0301 co\u00adop", "CAFÉ COOP"),
        ("किताब ❤️", "किताब"),
        ("NA null", "NA NULL"),
    ],
)
def test_normalisation(text, expected):
    assert normalise(text) == expected


def test_normalising_twice_changes_nothing():
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices("aZ 3.:'’<>[]/s我们，ßİŉ\u0301\u200b_▁Ａ\t", k=rng.randrange(12)))
        assert normalise(normalise(text)) == normalise(text), repr(text)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "\n  c3 \n\nb2\u3000我们用 WIFI\t\n\u00a0\na1\t \u00a0HELLO WORLD".encode(),
    ],
)
def test_a_table_as_users_save_it_equals_the_clean_one(tmp_path, content):
    (tmp_path / "messy").write_bytes(content)
    write_table(tmp_path / "clean", read_table(tmp_path / "messy"))
    assert (tmp_path / "clean").read_bytes() == CLEAN.encode()


def test_tables_round_trip_in_byte_order(tmp_path):
    rng = random.Random(0)
    table = {"".join(rng.choices("1_-aZ我é", k=4)): rng.choice(["", "NA", 'a "b', "x\u2028y"]) for _ in range(200)}
    write_table(tmp_path / "table", table)
    assert read_table(tmp_path / "table") == table
    assert list(read_table(tmp_path / "table")) == sorted(table, key=str.encode)


def test_a_legacy_encoding_must_be_named(tmp_path):
    (tmp_path / "text").write_bytes(CLEAN.encode("gbk"))
    with pytest.raises(UserError, match=r"text:2: .*--encoding"):
        read_table(tmp_path / "text", "utf-8")
    assert read_table(tmp_path / "text", "gbk")["b2"] == "我们用 WIFI"


def test_a_repeated_key_names_both_lines(tmp_path):
    (tmp_path / "text").write_text("a x\nb y\n\na z\n")
    with pytest.raises(UserError, match="'a' is on lines 1 and 4"):
        read_table(tmp_path / "text")


@pytest.mark.parametrize(("nbpe", "message"), [(2, "too small"), (30, None), (5000, "more than the text can fill")])
def test_tokens_round_trip_at_any_bpe_size(tmp_path, capsys, nbpe, message):
    train_tokenizer(SENTENCES, nbpe, tmp_path)
    assert (message or "30 BPE pieces") in capsys.readouterr().out
    tokenizer = Tokenizer(tmp_path)
    for sentence in SENTENCES:
        assert tokenizer.vocabulary.decode(tokenizer.encode(sentence)) == normalise(sentence)


def test_mixed_text_has_one_token_for_each_chinese_character(tmp_path):
    train_tokenizer(SENTENCES, 5000, tmp_path)
    tokenizer = Tokenizer(tmp_path)
    assert [tokenizer.vocabulary.tokens[index] for index in tokenizer.encode("我们用wifi")] == [
        "我",
        "们",
        "用",
        "▁WIFI",
    ]
    assert tokenizer.encode("龙 <blank> <sos/eos> <unk>") == [UNKNOWN_ID] * 4


def test_chinese_alone_needs_no_bpe(tmp_path):
    train_tokenizer(["你好", "好 的"], 100, tmp_path)
    assert Tokenizer(tmp_path).vocabulary.tokens[3:] == ["你", "好", "的"]
    assert Tokenizer(tmp_path).encode("ok") == [UNKNOWN_ID]


def test_tokens_are_those_of_release_0_1_0(tmp_path):
    """Trained experiments hold their fingerprint."""
    train_tokenizer(read_table(DEMO / "train/text").values(), 150, tmp_path)
    assert hashlib.sha256((tmp_path / "tokens.txt").read_bytes()).hexdigest()[:16] == "6b592da38968bc8d"


def test_the_token_report_counts_unknown_tokens(tmp_path):
    for name, text in {"train": "u1 ab 好", AWKWARD_NAME: "u1 ab abé 龙好龙\nu2 [laugh]", "silent": "u1"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "text").write_text(text)
    run(ROOT / "steps/train_tokens.sh", "train", "lang", cwd=tmp_path)
    step = ROOT / "steps/report_tokens.sh"
    printed = run(step, "lang", "report.txt", "train", AWKWARD_NAME, "silent", cwd=tmp_path)
    assert printed == (tmp_path / "report.txt").read_text()
    assert printed.splitlines() == [
        "train: 2 words, 1.00 tokens per word, 0.00% unknown tokens (0 of 2)",
        f"{AWKWARD_NAME}: 6 words, 1.17 tokens per word, 57.14% unknown tokens (4 of 7); "
        "commonest: 龙 (2), É (1), [laugh] (1)",
        "silent: no words",
    ]
    for report in ("lang/report.txt", "silent"):
        assert "Name a file outside" in run(step, "lang", report, "train", cwd=tmp_path, status=1)


def test_pinyin_follows_the_context():
    assert pinyin_units("银行 行走 ok [noise]") == ["in", "h", "ang", "x", "ing", "z", "ou", "O", "K"]
