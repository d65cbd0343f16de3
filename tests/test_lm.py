import gzip
import hashlib
import math
import random
import subprocess
import sys
import tracemalloc

import kenlm
import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.data.tables import read_table
from conformer_asr.text import lm_memory
from conformer_asr.text.import_lm import import_lm
from conformer_asr.text.kneser_ney import write_arpa
from conformer_asr.text.lm import open_lm
from conformer_asr.text.lm_formats import stored_name
from conformer_asr.text.lm_prune import parse_prune
from conformer_asr.text.ngram import NgramLM, lm_file
from conformer_asr.text.normalise import normalise
from conformer_asr.text.tokenizer import Tokenizer, train_tokenizer
from conformer_asr.text.train_lm import train_lm
from conformer_asr.text.vocabulary import SPECIAL_TOKENS, Vocabulary
from support import AWKWARD_NAME, DEMO, ROOT, reference_program, run

TRAIN, DEV = (list(read_table(DEMO / name / "text").values()) for name in ("train", "dev"))


def markov_sentences(count, size, seed):
    """Zipf-distributed words, each depending on the one before."""
    rng = random.Random(seed)
    weights = [1 / rank**1.3 for rank in range(1, size + 1)]
    sentences = []
    for _ in range(count):
        words = [0]
        for step in rng.choices(range(size), weights, k=rng.randint(1, 12)):
            words.append((words[-1] * 7 + step) % size if rng.random() < 0.5 else step)
        sentences.append(words[1:])
    return sentences


def lmplz(lines, order, path, prune="0"):
    command = [reference_program("lmplz"), "-o", str(order), "-S", "100M", "--discount_fallback", "--arpa", path]
    command += ["--prune", *prune.split()]
    subprocess.run(command, input="".join(f"{line}\n" for line in lines).encode(), check=True, capture_output=True)
    return path


def perplexity(folder):
    return float((folder / "perplexity.txt").read_text().split("dev perplexity")[1].split()[0])


def arpa_entries(path):
    rows = [line.split("\t") for line in path.read_text().splitlines() if "\t" in line]
    return {row[1]: (float(row[0]), float(row[2]) if row[2:] else 0) for row in rows if row[1] != "<s>"}


@pytest.mark.parametrize(("order", "prune"), [(2, "0"), (3, "0"), (5, "0"), (3, "0 0 1"), (5, "0 1 1 2"), (4, "2")])
def test_every_ngram_equals_lmplz(tmp_path, order, prune):
    sentences = markov_sentences(3000, 800, order)
    seen = {word: index for index, word in enumerate(sorted({word for words in sentences for word in words}))}
    names = [*(f"w{word}" for word in seen), "<unk>"]
    numbered = [[seen[word] for word in words] for words in sentences]
    write_arpa(numbered, names, order, tmp_path / "ours", parse_prune(prune, order))
    ours = arpa_entries(tmp_path / "ours")
    theirs = arpa_entries(
        lmplz((" ".join(f"w{word}" for word in words) for words in sentences), order, tmp_path / "lm", prune)
    )
    assert ours.keys() == theirs.keys()
    assert max(abs(a - b) for key in ours for a, b in zip(ours[key], theirs[key], strict=True)) < 0.02


@pytest.mark.parametrize("nbpe", [80, 5000])  # the larger leaves many pieces unused
def test_stage_3_perplexity_equals_lmplz(tmp_path, nbpe):
    train_tokenizer(TRAIN, nbpe, tmp_path / "lang")
    train_lm(tmp_path / "lang", TRAIN, DEV, 4, tmp_path / "lm")
    tokenizer = Tokenizer(tmp_path / "lang")

    def spelled(lines):
        return [" ".join(tokenizer.vocabulary.tokens[index] for index in tokenizer.encode(line)) for line in lines]

    peer = kenlm.Model(str(lmplz(spelled(TRAIN), 4, tmp_path / "peer.arpa")))
    expected = 10 ** (-sum(map(peer.score, spelled(DEV))) / sum(len(line.split()) + 1 for line in spelled(DEV)))
    assert perplexity(tmp_path / "lm") == pytest.approx(expected, rel=0.001)


@pytest.mark.parametrize(("order", "prune"), [(2, ""), (3, ""), (6, ""), (3, "0 0 1"), (6, "0 1 2"), (3, "0 99")])
@pytest.mark.parametrize(
    "sentences",
    [
        [[3, 4], [4, 5, 6], [3], [1, 4]],
        [[3, 4, 5]] * 50,
        [[3]],
        [[word + 3 for word in words] for words in markov_sentences(200, 9, 0)],
    ],
    ids=["four lines", "all duplicates", "one word", "random"],
)
def test_probabilities_sum_to_one(tmp_path, sentences, order, prune):
    vocabulary = Vocabulary([*SPECIAL_TOKENS, *"abcdefghi"])
    ids = {1}.union(*sentences)
    write_arpa(sentences, vocabulary.tokens, order, tmp_path / "lm.arpa", parse_prune(prune, order))
    lm = NgramLM(tmp_path / "lm.arpa", vocabulary)
    state = lm.start()
    for token in [*sentences[0], 11, 3, 4]:
        total = math.exp(lm.end(state)) + sum(math.exp(lm.step(state, index)[0]) for index in ids)
        assert total == pytest.approx(1, abs=1e-4)
        state = lm.step(state, token)[1]


def test_an_lm_for_other_tokens_is_refused(tmp_path):
    write_arpa([[0, 1]], ["▁HELL", "OOO", "<unk>"], 2, tmp_path / "pieces.arpa")
    with pytest.raises(UserError, match="built for other tokens"):
        open_lm(tmp_path / "pieces.arpa", Vocabulary([*SPECIAL_TOKENS, "▁HE", "LLO"]))


def test_an_lm_for_a_smaller_bpe_of_the_same_text_is_refused(tmp_path):
    for nbpe in (6, 12):
        train_tokenizer(["hello hole"], nbpe, tmp_path / str(nbpe))
    train_lm(tmp_path / "6", ["hello hole"], ["hello"], 2, tmp_path / "lm")
    with pytest.raises(UserError, match="other tokens"):
        open_lm(tmp_path / "lm/lm.arpa", Vocabulary.load(tmp_path / "12"))


def test_a_folder_of_the_user_is_not_replaced(tmp_path):
    train_tokenizer(["a b"], 10, tmp_path / "lang")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes").write_text("keep")
    with pytest.raises(UserError, match="not made by this step"):
        train_lm(tmp_path / "lang", ["a b"], ["a"], 2, tmp_path / "mine")
    assert (tmp_path / "mine/notes").read_text() == "keep"


@pytest.mark.parametrize(("content", "message"), [(b"\n", "is empty"), ("你好".encode("gbk"), "--encoding gbk")])
def test_unusable_lm_text_is_refused(tmp_path, content, message):
    train_tokenizer(["a b"], 10, tmp_path / "lang")
    (tmp_path / "text").write_text("u1 a b\n")
    (tmp_path / "extra.txt").write_bytes(content)
    arguments = ["--lm-text", "extra.txt", "lang", ".", ".", "lm"]
    assert message in run(ROOT / "steps/train_lm.sh", *arguments, cwd=tmp_path, status=1)
    assert not (tmp_path / "lm").exists()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """lang/ and lm/ for the demo corpus."""
    folder = tmp_path_factory.mktemp("built")
    train_tokenizer(TRAIN, 100, folder / "lang")
    train_lm(folder / "lang", TRAIN, DEV, 3, folder / "lm")
    return folder


def stored_as(kind, arpa, *options):
    if kind == "arpa":
        return arpa
    run(reference_program("build_binary"), *options, kind, arpa, arpa.with_suffix(".klm"))
    return arpa.with_suffix(".klm")


def arpa_of(lines, path):
    """An LM over whatever the spaces in `lines` separate."""
    ids = {"<unk>": 0}
    sentences = [[ids.setdefault(word, len(ids)) for word in line.split()] for line in lines]
    write_arpa(sentences, list(ids), 3, path)
    return path


def test_unpruned_output_is_that_of_release_0_1_0(tmp_path):
    write_arpa(markov_sentences(12_000, 300, 0), [*map(str, range(300)), "<unk>"], 4, tmp_path / "lm")
    assert hashlib.sha256((tmp_path / "lm").read_bytes()).hexdigest()[:16] == "1e0eddd81c377375"


def test_prune_counts():
    assert parse_prune("0,0, 1", 5) == parse_prune(" 0 0 1", 5) == [0, 0, 1, 1, 1]
    assert parse_prune("", 2) == [0, 0]
    for text in ("0 1 0", "0 0 1 1", "-1", "0.5", "1e-8", "²"):
        with pytest.raises(UserError, match="--lm-prune"):
            parse_prune(text, 3)


@pytest.mark.parametrize(("prune", "extra"), [("0", "on"), ("0,0,1", "on é 龙\nthe 龙 é"), ("1", "龙")])
def test_both_estimators_give_the_same_lm_from_gzipped_text(built, tmp_path, prune, extra):
    folder = tmp_path / AWKWARD_NAME
    folder.mkdir()
    (folder / "extra.gz").write_bytes(gzip.compress(extra.encode()))
    options = ["--lm-text", folder / "extra.gz", "--lm-prune", prune, "--lmplz", reference_program("lmplz")]
    run(ROOT / "steps/train_lm.sh", *options, built / "lang", DEMO / "train", DEMO / "dev", folder / "lm")
    train_lm(built / "lang", TRAIN + extra.split("\n"), DEV, 3, tmp_path / "ours", prune=prune)
    ours, theirs = arpa_entries(tmp_path / "ours/lm.arpa"), arpa_entries(folder / "lm/lm.arpa")
    assert ours.keys() == theirs.keys()
    assert perplexity(folder / "lm") == pytest.approx(perplexity(tmp_path / "ours"), rel=0.005)
    assert len({(lm / "perplexity.txt").read_text().split("\n")[0] for lm in (tmp_path / "ours", folder / "lm")}) == 1
    assert sorted(path.name for path in (folder / "lm").iterdir()) == ["lm.arpa", "perplexity.txt", "tokens.txt"]


@pytest.mark.parametrize(
    ("script", "message"),
    [(None, "not a program"), ("echo no room >&2; exit 3", r"(?s)status 3.*no room"), ("true", "wrote no LM")],
)
def test_a_missing_or_failing_lmplz_is_reported(built, tmp_path, script, message):
    if script:
        (tmp_path / "lmplz").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "lmplz").chmod(0o755)
    with pytest.raises(UserError, match=message):
        train_lm(built / "lang", TRAIN * 10, DEV, 3, tmp_path / "out/lm", lmplz=str(tmp_path / "lmplz"))
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("name", ["huge.txt", "huge.txt.gz"])
def test_text_too_large_is_refused_from_its_start(built, tmp_path, monkeypatch, name):
    monkeypatch.setattr(lm_memory, "available_memory", lambda: 2_000_000_000)
    start = "\n".join(TRAIN * 200).encode()
    with (tmp_path / name).open("wb") as file:
        file.write(gzip.compress(start) if name.endswith("gz") else start)
        file.truncate(1 << 30)  # the rest is a hole, which is not valid text
    with pytest.raises(UserError, match=r"needs about .* 2\.0 GB is available.*--lmplz"):
        train_lm(built / "lang", TRAIN, DEV, 3, tmp_path / "lm", texts=[tmp_path / name])


def test_text_that_outgrows_its_estimate_is_refused(built, tmp_path, monkeypatch):
    monkeypatch.setattr(lm_memory, "estimate_memory", lambda *_: 0)
    monkeypatch.setattr(lm_memory, "available_memory", lambda: 1000)
    with pytest.raises(UserError, match="--lmplz"):
        train_lm(built / "lang", TRAIN, DEV, 3, tmp_path / "lm")


def test_the_memory_estimate_bounds_the_real_peak(tmp_path):
    sentences = markov_sentences(40_000, 2000, 0)
    (tmp_path / "text.gz").write_bytes(gzip.compress("\n".join(" ".join(map(str, s)) for s in sentences).encode(), 1))
    sample = lm_memory.sample_file(tmp_path / "text.gz", "utf-8")
    assert len(sample.lines) * sample.scale == pytest.approx(len(sentences), rel=0.05)
    estimate = lm_memory.estimate_memory([sample], lambda line: list(map(int, line.split())), 5)
    tracemalloc.start()
    write_arpa(sentences, [*map(str, range(2000)), "<unk>"], 5, tmp_path / "lm", [0, 9, 9, 9, 9])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < estimate - lm_memory.BYTES_AT_START < 3 * peak


@pytest.mark.parametrize(
    ("groups", "limit_file", "expected"),
    [
        ("0::/job/step", "job/memory.max", 5000),
        ("4:memory:/job/step\n0::/", "memory/job/step/memory.limit_in_bytes", 5000),
        ("0::/other", "job/memory.max", 8192),
    ],
)
def test_available_memory_heeds_the_limit_of_a_job(tmp_path, groups, limit_file, expected):
    files = {
        "proc/meminfo": "MemFree: 1 kB\nMemAvailable:   8 kB",
        "proc/self/cgroup": groups,
        "sys/fs/cgroup/memory.max": "max",
        f"sys/fs/cgroup/{limit_file}": "5000",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert lm_memory.available_memory(tmp_path) == expected


@pytest.mark.parametrize("kind", ["arpa", "probing", "trie"])
def test_a_ready_lm_stands_in_for_stage_3(built, tmp_path, kind):
    (tmp_path / AWKWARD_NAME).write_bytes((built / "lm/lm.arpa").read_bytes())
    source = stored_as(kind, tmp_path / AWKWARD_NAME)
    train_lm(built / "lang", ["on"], DEV, 2, tmp_path / "lm")  # an earlier output is replaced
    run(ROOT / "steps/import_lm.sh", built / "lang", DEMO / "dev", source, tmp_path / "lm")
    assert list((tmp_path / "lm").glob("lm.*")) == [lm_file(tmp_path / "lm")]
    assert lm_file(tmp_path / "lm").name == stored_name(source) == ("lm.arpa" if kind == "arpa" else "lm.bin")
    assert lm_file(tmp_path / "lm").read_bytes() == source.read_bytes()
    assert perplexity(tmp_path / "lm") == perplexity(built / "lm")


def test_an_arpa_in_any_layout_is_stored_as_the_clean_one(built, tmp_path):
    clean = (built / "lm/lm.arpa").read_text()
    rng = random.Random(0)
    for _ in range(12):
        text = rng.choice(["", "\n", "Made by another toolkit\n\n"]) + clean.rstrip()
        for old, choices in ("=", ["=", "=   "]), ("\t", ["\t", " ", " \t"]), ("\n", ["\n", "\r\n", " \n\n"]):
            text = text.replace(old, rng.choice(choices))
        content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        source = tmp_path / rng.choice(["lm.txt", "lm.gz"])
        source.write_bytes(gzip.compress(content) if source.suffix == ".gz" else content)
        import_lm(built / "lang", DEV, source, tmp_path / "lm")
        assert (tmp_path / "lm/lm.arpa").read_text() == clean
        direct, stored = (open_lm(path, Vocabulary.load(built / "lang")) for path in (source, built / "lm/lm.arpa"))
        assert direct.unit_scores([range(100)]) == stored.unit_scores([range(100)])


@pytest.mark.parametrize("kind", ["arpa", "probing", "trie"])
def test_a_file_that_is_cut_short_is_refused(built, tmp_path, kind):
    (tmp_path / "whole").write_bytes((built / "lm/lm.arpa").read_bytes())
    content = stored_as(kind, tmp_path / "whole").read_bytes()
    for length in [0, 40, *random.Random(0).sample(range(len(content) - 1000), 10)]:
        (tmp_path / "cut").write_bytes(content[:length])
        with pytest.raises(UserError, match=f"^{tmp_path}/cut"):
            import_lm(built / "lang", DEV, tmp_path / "cut", tmp_path / "lm")
    assert not (tmp_path / "lm").exists()


@pytest.mark.parametrize("kind", ["arpa", "probing", "trie"])
@pytest.mark.parametrize("units", ["letters", "phones", "lower-case pieces", "##", "@@", "|", 99, 101])
def test_a_ready_lm_for_other_units_is_refused(built, tmp_path, kind, units):
    train_tokenizer(TRAIN, units if isinstance(units, int) else 100, tmp_path / "other")
    other = Tokenizer(tmp_path / "other")
    pieces = [" ".join(other.vocabulary.tokens[index] for index in other.encode(line)) for line in TRAIN]
    lines = {
        "letters": [" ".join(line.upper()) for line in TRAIN],
        "phones": ["SIL HH AH0 L OW1 SIL", "DH AE1 T S IH1 T", "K M N P R V W Y Z B D F G"],
        "lower-case pieces": [line.lower() for line in pieces],
        "##": [line.replace(" ", " ##").replace("##▁", "").replace("▁", "") for line in pieces],
        "@@": [line.replace(" ", "@@ ").replace("@@ ▁", " ").replace("▁", "") for line in pieces],
        "|": [line.replace("▁", "| ") for line in pieces],
    }.get(units, pieces)
    with pytest.raises(UserError, match=r"built for other tokens.*--lm-text"):
        import_lm(built / "lang", DEV, stored_as(kind, arpa_of(lines, tmp_path / "ready")), tmp_path / "lm")


@pytest.mark.parametrize("kind", ["arpa", "probing", "trie"])
@pytest.mark.parametrize("case", [str.upper, str.lower, str.title])
def test_a_ready_word_lm_has_the_perplexity_that_kenlm_gives(built, tmp_path, kind, case):
    arpa = arpa_of([case(normalise(line)) for line in TRAIN], tmp_path / "ready")
    dev = [normalise(line) for line in (*DEV, "turn zyzzyva on")]
    import_lm(built / "lang", dev, stored_as(kind, arpa), tmp_path / "lm")
    model = kenlm.Model(str(arpa))
    scores = [score for line in dev for score in model.full_scores(case(line))]
    known = [score for score, _, unknown in scores if not unknown]
    assert perplexity(tmp_path / "lm") == pytest.approx(10 ** -(sum(known) / len(known)), abs=0.001)
    share = (len(scores) - len(known)) / (len(scores) - len(dev))
    assert f"per known word\n{share:.2%} of dev words are unknown" in (tmp_path / "lm/perplexity.txt").read_text()


@pytest.mark.parametrize("prune", ["0", "0,0,1"])
def test_both_estimators_give_the_same_word_lm(built, tmp_path, prune):
    (tmp_path / "extra").write_text("Turn, ZYZZYVA on!\n")
    options = ["--lm-unit", "word", "--lm-text", tmp_path / "extra", "--lm-prune", prune]
    for name, program in (("ours", ""), ("theirs", reference_program("lmplz"))):
        arguments = [built / "lang", DEMO / "train", DEMO / "dev", tmp_path / name]
        assert "per known word" in run(ROOT / "steps/train_lm.sh", *options, "--lmplz", program, *arguments)
    ours = arpa_entries(tmp_path / "ours/lm.arpa")
    assert "TURN ZYZZYVA" in ours
    assert ours.keys() == arpa_entries(tmp_path / "theirs/lm.arpa").keys()
    assert perplexity(tmp_path / "ours") == pytest.approx(perplexity(tmp_path / "theirs"), rel=0.005)
    assert open_lm(tmp_path / "ours/lm.arpa", Vocabulary([*SPECIAL_TOKENS, *"▁TURN"])).order == 3  # for any tokens


@pytest.mark.parametrize(
    ("unit", "message"), [("words", "token or word, not 'words'"), ("word", "Use --lm-unit token")]
)
def test_an_unusable_unit_is_refused(built, tmp_path, unit, message):
    with pytest.raises(UserError, match=message):
        train_lm(built / "lang", ["a b c"], DEV, 3, tmp_path / "lm", unit=unit)


def test_a_word_lm_for_another_language_is_refused(built, tmp_path):
    with pytest.raises(UserError, match="lacks 100% of the dev set's words"):
        import_lm(built / "lang", DEV, arpa_of(["hao shi men"], tmp_path / "pinyin"), tmp_path / "lm")
    with pytest.raises(UserError, match="none of the model's tokens"):
        open_lm(arpa_of(["我们 你好"], tmp_path / "chinese"), Vocabulary.load(built / "lang"))


@pytest.mark.parametrize("kind", ["arpa", "trie"])
def test_a_chinese_lm_may_have_other_characters_or_be_over_words(tmp_path, kind):
    train_tokenizer(["我们你好 ok"], 5, tmp_path / "lang")
    characters = arpa_of(["我 们 好 ，", "龙 好 [laugh]"], tmp_path / "characters")
    import_lm(tmp_path / "lang", ["我们你好"], stored_as(kind, characters), tmp_path / "lm")
    assert "25.00% of dev tokens are unknown" in (tmp_path / "lm/perplexity.txt").read_text()
    expected = kenlm.Model(str(characters)).perplexity("我 们 你 好")
    assert perplexity(tmp_path / "lm") == pytest.approx(expected, abs=0.001)
    words = stored_as(kind, arpa_of(["我们 好", "你 好"], tmp_path / "words"))
    import_lm(tmp_path / "lang", ["我们好"], words, tmp_path / "lm")
    expected = 10 ** (-kenlm.Model(str(words)).score("我们 好") / 4)  # each character counts as a word
    assert perplexity(tmp_path / "lm") == pytest.approx(expected, abs=0.001)


def test_stray_letters_do_not_rule_out_a_chinese_lm(tmp_path):
    source = arpa_of(["一 丁 o k", "OK 一"], tmp_path / "ready")
    train_tokenizer(["".join(map(chr, range(0x4E00, 0x5200))), "ok"], 5, tmp_path / "chinese")
    import_lm(tmp_path / "chinese", ["一丁"], source, tmp_path / "lm")
    assert perplexity(tmp_path / "lm") == pytest.approx(kenlm.Model(str(source)).perplexity("一 丁"), abs=0.001)
    train_tokenizer(["一丁 ok"], 5, tmp_path / "mixed")
    with pytest.raises(UserError, match="such as 'k'"):
        import_lm(tmp_path / "mixed", ["一丁"], source, tmp_path / "lm")


@pytest.mark.parametrize("kind", ["arpa", "probing"])
def test_an_lm_without_unk_does_not_forbid_the_tokens_that_it_lacks(tmp_path, kind):
    train_tokenizer(["你好吗"], 5, tmp_path / "lang")
    (tmp_path / "srilm").write_text(
        "\n\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n-0.5\t</s>\n-99\t<s>\t-0.25\n-0.4\t你\n-0.6\t好\n"
        "\n\\2-grams:\n-0.1\t<s> 你\n\n\\end\\\n"
    )
    import_lm(tmp_path / "lang", ["吗"], stored_as(kind, tmp_path / "srilm"), tmp_path / "lm")
    assert perplexity(tmp_path / "lm") == pytest.approx(10 ** ((0.25 + 0.6 + 0.5) / 2), abs=0.001)


def test_a_binary_without_its_words_is_refused(built, tmp_path):
    (tmp_path / "ready").write_bytes((built / "lm/lm.arpa").read_bytes())
    with pytest.raises(UserError, match="without -v"):
        import_lm(built / "lang", DEV, stored_as("trie", tmp_path / "ready", "-v"), tmp_path / "lm")


@pytest.mark.parametrize(("kind", "name"), [("trie", "lm.bin.gz"), ("arpa", "lm.arpa")])
def test_other_gzip_files_are_named_as_such(built, tmp_path, kind, name):
    (tmp_path / "ready").write_bytes((built / "lm/lm.arpa").read_bytes())
    (tmp_path / name).write_bytes(gzip.compress(stored_as(kind, tmp_path / "ready").read_bytes()))
    with pytest.raises(UserError, match="gunzip"):
        import_lm(built / "lang", DEV, tmp_path / name, tmp_path / "lm")


def test_an_lm_is_not_imported_over_itself(built):
    with pytest.raises(UserError, match="which this step replaces"):
        import_lm(built / "lang", DEV, built / "lm/lm.arpa", built / "lm")


def test_finding_the_lm_file_does_not_load_kenlm():
    code = (
        "import sys, pathlib, conformer_asr.text.ngram as n; print(n.lm_file(pathlib.Path()), 'kenlm' in sys.modules)"
    )
    assert run(sys.executable, "-c", code) == "lm.arpa False\n"
