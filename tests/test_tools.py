"""The data-directory tools in utils/."""

import random
from collections import defaultdict

import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.data.datadir import MARKS
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.tools import perturb, subset
from conformer_asr.tools.combine import combine
from conformer_asr.tools.fix import fix
from conformer_asr.tools.split import split
from conformer_asr.tools.validate import validate
from support import AWKWARD_NAME, ROOT, reference_program, run, write_noise

SMALL = {
    "wav.scp": "a-1 /x/a 1.wav\na-2 cat /x/a2.wav |\nb-1 /x/b1.wav\n",
    "text": "a-1 ONE\na-2 我们 用\nb-1\n",
    "utt2spk": "a-1 a\na-2 a\nb-1 b\n",
    "spk2utt": "a a-1 a-2\nb b-1\n",
    "utt2dur": "a-1 3.0000\na-2 1.5000\nb-1 0.0000\n",
}
FEATS = "a-1 /x.ark:4\na-2 /x.ark:40\nb-1 /x.ark:400\n"


def make(folder, tables=SMALL, **changes):
    """A keyword sets a table, with _scp for .scp; None leaves it out."""
    folder.mkdir(parents=True)
    for name, text in (tables | {name.replace("_scp", ".scp"): text for name, text in changes.items()}).items():
        if text is not None:
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def contents(folder):
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return {path.name: path.read_bytes().decode() for path in files}


def link_features(folder):
    store = make(folder / "feats/key", {"feats.scp": FEATS, "utt2num_frames": "a-1 9\na-2 5\nb-1 7\n", "cmvn.ark": "x"})
    for path in store.iterdir():
        (folder / path.name).symlink_to(path.relative_to(folder))
    return store


def check(folder, *waived):
    validate(folder, waived, speaker_order=True, non_print=False)


def problems(folder):
    """What the user must mend, and what fix_data_dir.sh does."""
    with pytest.raises(UserError) as error:
        check(folder)
    own, _, mendable = str(error.value).replace(f"{folder}/", "").partition("fix_data_dir.sh mends these:")
    return own, mendable


def join(destination, *sources, extra_files=(), skip_fix=False):
    combine(destination, sources, extra_files, skip_fix=skip_fix)
    return contents(destination)


def random_dir(folder, rng):
    """A valid directory, with or without segments, whose speakers are not prefixes of their utterances."""
    ids = sorted({f"{rng.randint(1, 14)}{rng.choice('_-é语')}{rng.randint(1, 9)}" for _ in range(rng.randint(12, 30))})
    speaker_of = {key: f"s{rng.choice([0, 0, 0, 1, 2, 3, 4])}" for key in ids}
    spk2utt = defaultdict(list)
    for key in ids:
        spk2utt[speaker_of[key]].append(key)
    tables = {
        "utt2spk": speaker_of,
        "spk2utt": {speaker: " ".join(keys) for speaker, keys in spk2utt.items()},
        "spk2gender": {speaker: rng.choice("mf") for speaker in spk2utt},
        "text": {key: " ".join(rng.choices(["NA", '"', "语音", "007"], k=rng.randint(0, 4))) for key in ids},
        "utt2dur": {key: f"{rng.uniform(0, 9):.4f}" for key in ids},
        "utt2lang": dict.fromkeys(ids, "en"),
        rng.choice(MARKS): {},
    }
    recordings = ids
    if rng.random() < 0.5:
        tables["segments"] = {key: f"r{rng.randint(1, 9)} {rng.choice(['0 1.5', '2.25 -1', '1 2 0'])}" for key in ids}
        recordings = {value.split()[0] for value in tables["segments"].values()}
    tables["wav.scp"] = {key: f"/my  audio/语\u3000{key}.wav" for key in recordings}
    tables["reco2file_and_channel"] = {key: f"{key} A" for key in recordings}
    for name, table in tables.items():
        write_table(folder / name, table)
    return folder


def as_users_save(name, text, rng):
    lines = text.split("\n")[:-1]
    lines += rng.sample(lines, min(len(lines), rng.randint(0, 1)))
    rng.shuffle(lines)
    gap = rng.choice([" ", "\t", "  ", "\u00a0", "\u3000"])
    lines = [rng.choice(["", " "]) + line.replace(" ", gap, 1 if name == "wav.scp" else -1) for line in lines]
    ending = rng.choice(["\n", "\r\n", "\r", "\n\n"])
    return (ending.join(lines) + rng.choice(["", ending])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def untidy_copy(clean, folder, rng):
    return make(folder, {name: text and as_users_save(name, text, rng) for name, text in contents(clean).items()})


@pytest.mark.parametrize("seed", range(20))
def test_fix_mends_how_tables_were_saved(tmp_path, seed):
    rng = random.Random(seed)
    clean = random_dir(tmp_path / "clean", rng)
    untidy = untidy_copy(clean, tmp_path / "untidy", rng)
    own, mendable = problems(untidy)
    assert "yourself" not in own
    assert mendable
    fix(untidy)
    check(untidy)
    for name in ("text", "utt2spk", "spk2utt", "wav.scp", "utt2dur"):
        assert contents(untidy)[name] == contents(clean)[name]
    assert not (untidy / ".backup/dropped.txt").exists()


@pytest.mark.parametrize("seed", range(20))
def test_fix_keeps_the_common_utterances_and_lists_the_others(tmp_path, seed):
    rng = random.Random(seed)
    data = random_dir(tmp_path, rng)
    before = set(read_table(data / "utt2spk"))
    segments = read_table(data / "segments") if (data / "segments").exists() else {key: key for key in before}
    lost = set()
    for name in rng.sample(["utt2spk", "text", "utt2lang", "wav.scp"], 2):
        table = read_table(data / name)
        del table[gone := rng.choice(sorted(table))]
        write_table(data / name, table)
        lost |= {key for key in before if segments[key].split()[0] == gone} if name == "wav.scp" else {gone}
    assert "yourself" not in problems(data)[0]
    fix(data)
    check(data)
    assert set(read_table(data / "text")) == before - lost
    listed = [line.split() for line in (data / ".backup/dropped.txt").read_text().splitlines()]
    assert {key for key, kind, *_ in listed if kind == "utterance"} == lost


@pytest.mark.parametrize("seed", range(12))
def test_split_then_combine_gives_the_original(tmp_path, seed):
    rng = random.Random(seed)
    data = random_dir(tmp_path / "data", rng)
    groups = [len(keys.split()) for keys in read_table(data / "spk2utt").values()]
    per_utterance, count = seed % 2 == 0, rng.randint(1, len(groups))
    split(data, count, per_utterance=per_utterance)
    parts = list((data / f"split{count}{'utt' * per_utterance}").iterdir())
    assert {part.name for part in parts} == {str(number + 1) for number in range(count)}
    for part in parts:
        check(part)
    sizes = [len(read_table(part / "utt2spk")) for part in parts]
    assert sum(sizes) == sum(groups)
    if per_utterance:
        assert max(sizes) - min(sizes) <= 1
    else:
        assert max(sizes) <= sum(groups) / count + max(groups)
        assert sum(len(read_table(part / "spk2utt")) for part in parts) == len(groups)
    assert join(tmp_path / "joined", *parts) == contents(data)


@pytest.mark.parametrize("seed", range(6))
def test_derived_directories_are_valid_whatever_the_spacing(tmp_path, seed):
    rng = random.Random(seed)
    clean = random_dir(tmp_path / "clean", rng)
    untidy = untidy_copy(clean, tmp_path / "untidy", rng)
    (untidy / "text").write_bytes((clean / "text").read_bytes())  # spaces inside a transcript are copied as they are
    for source in (clean, untidy):
        subset.by_count("speakers", source, 5, source / "some")
        perturb.three_way(source, source / "sp")
        join(source / "joined", source, source / "some")
    for name in ("some", "sp", "joined"):
        check(untidy / name)
        assert contents(untidy / name) == contents(clean / name)
        assert set(contents(clean / name)) >= set(contents(clean))


def test_validation_reports_everything_at_once(tmp_path):
    data = make(
        tmp_path / "data",
        wav_scp="a-1 ~/a.wav\na-2 x\na-2 y\nb-1 z\nc-1 z\n",
        text="b-1 BELL\a\r\na-1 ONE\na-1 ONE",
        spk2utt="a a-1\nb b-1\n",
        utt2dur="a-1 3,5\na-2 nan\nb-1 1\n",
        utt2lang=b"a-1 en\na-2 \xff\n",
        spk2gender="x m\n",
    )
    before = (data / "text").read_bytes()
    own, mendable = problems(data)
    for expected in (
        "wav.scp:1: 'a-1' has '~/a.wav'",
        "wav.scp:3: 'a-2' has different values on lines 2 and 3",
        "text:1: 'b-1' has the control character U+0007",
        "utt2dur:1: 'a-1' has '3,5'",
        "utt2dur:2:",
        "utt2lang:2: not valid utf-8",
        "spk2gender:1: no id here is in utt2spk",
    ):
        assert expected in own
    for expected in (
        "wav.scp:5: 'c-1' is not in utt2spk",
        "utt2spk:2: 'a-2' is not in text",
        "text:1: has a carriage return",
        "text:2: 'a-1' is out of order",
        "text:3: repeats line 2",
        "text:3: has no line break",
        "spk2utt:1: 'a' does not have its utterances",
    ):
        assert expected in mendable
    with pytest.raises(UserError, match=r"(?s)utt2dur:1.*utt2lang:2.*lines 2 and 3"):
        fix(data)
    assert (data / "text").read_bytes() == before
    assert not list(data.glob(".*"))


@pytest.mark.parametrize("segment", ["r 2 1", "r 1 1", "r -1 2", "r 0 -2", "r 0", "r 0 inf", "r 0,5 2", "r 0 1 0 x"])
def test_a_bad_segment_is_named(tmp_path, segment):
    data = make(tmp_path / "data", wav_scp="r x\n", segments=f"a-1 r 0 -1\na-2 {segment}\nb-1 r .5 1e1 1\n")
    assert problems(data)[0].count("segments:") == 1
    with pytest.raises(UserError, match="segments:2: "):
        fix(data)


def test_faults_past_the_first_block_have_their_line(tmp_path):
    text = "".join(f"u{index:04d} {'WORD ' * 200}END\n" for index in range(2000)).replace("u1900", " u1900")
    assert "text:1901: begins with a space" in problems(make(tmp_path / "data", {"text": text}))[1]


def test_ids_that_users_gave_only_earn_a_note(tmp_path, capsys):
    tables = {"wav.scp": "13_1 x\n1_2 y\n", "utt2spk": "13_1 13\n1_2 1\n", "spk2utt": "1 1_2\n13 13_1\n"}
    check(make(tmp_path / "data", tables), "text")
    assert "Note: speakers sort otherwise" in capsys.readouterr().out
    assert "text is missing. Write it, or pass --no-text" in problems(tmp_path / "data")[0]


def test_fix_makes_utt2spk(tmp_path):
    fix(data := make(tmp_path / "from_spk2utt", utt2spk=None))
    assert contents(data) == SMALL
    fix(data := make(tmp_path / "from_ids", utt2spk=None, spk2utt=None))
    assert contents(data)["utt2spk"] == contents(data)["spk2utt"] == "a-1 a-1\na-2 a-2\nb-1 b-1\n"
    with pytest.raises(UserError, match="spk2utt:2: 'a-1' belongs to both"):
        fix(make(tmp_path / "ambiguous", utt2spk=None, spk2utt="a a-1\nb a-1\n"))


def test_fix_loses_no_backup_and_never_empties_a_directory(tmp_path):
    data = make(tmp_path / "data")
    versions = ["b-1 X\na-1 Y\n", "a-1\tZ"]
    for text in versions:
        (data / "text").write_text(text)
        fix(data)
        fix(data)
    assert sorted(text for name, text in contents(data / ".backup").items() if "text" in name) == sorted(versions)
    assert set(SMALL.values()) - {SMALL["text"]} <= set(contents(data / ".backup").values())
    (data / "text").write_text("other X\n")
    with pytest.raises(UserError, match=r"(?s)No utterance.*not in text"):
        fix(data)
    assert contents(data)["utt2spk"] == "a-1 a\n"


def test_fix_never_writes_through_a_link(tmp_path):
    data = make(tmp_path / "data", text=None)
    store = link_features(data)
    features = contents(store)
    fix(data)
    assert (data / "feats.scp").is_symlink()
    (tmp_path / "text").write_text("b-1 X\na-1 Y\n")
    (data / "text").symlink_to(tmp_path / "text")
    fix(data)
    check(data)
    assert (tmp_path / "text").read_text() == "b-1 X\na-1 Y\n"
    assert contents(store) == features
    assert set(contents(data)) == set(SMALL)


@pytest.mark.parametrize(
    ("rule", "count", "changes", "expected"),
    [
        ("spread", 2, {}, "a-1 a-2"),
        ("first", 1, {}, "a-1"),
        ("last", 2, {}, "a-2 b-1"),
        ("per_spk", 1, {}, "a-1 b-1"),
        ("per_spk", 9, {}, "a-1 a-2 b-1"),
        ("speakers", 3, {}, "a-1 a-2 b-1"),
        ("shortest", 2, {}, "a-2 b-1"),
        ("shortest", 1, {"utt2dur": None, "utt2num_frames": "a-1 10\na-2 9\nb-1 100\n"}, "a-2"),
        ("shortest", 1, {"utt2dur": None, "segments": "a-1 a-1 8 9\na-2 a-1 0 2\nb-1 b-1 0 3\n"}, "a-1"),
    ],
)
def test_subset_rules(tmp_path, rule, count, changes, expected):
    subset.by_count(rule, make(tmp_path / "data", **changes), count, tmp_path / "some")
    check(tmp_path / "some")
    assert list(read_table(tmp_path / "some/text")) == expected.split()


def test_a_destination_keeps_nothing_stale_and_loses_nothing_of_the_user(tmp_path):
    data, some = make(tmp_path / "data", utt2lang=SMALL["utt2spk"], synthetic=""), tmp_path / "some"
    link_features(data)
    subset.by_count("first", data, 3, some)
    assert set(contents(some)) == {*SMALL, "utt2lang", "synthetic"}
    store = link_features(some)
    subset.by_count("first", data, 3, some)
    assert (some / "cmvn.ark").is_symlink()
    (some / "text").write_text("edited")
    (some / "segments").write_text("foreign")
    subset.by_count("first", make(tmp_path / "other"), 1, some)
    check(some)
    assert set(contents(some)) == {*SMALL, "text.backup1", "segments.backup1"}
    assert contents(store)["feats.scp"] == FEATS


def test_a_refused_source_leaves_the_destination_alone(tmp_path):
    perturb.three_way(make(tmp_path / "good"), tmp_path / "sp")
    before = contents(tmp_path / "sp")
    with pytest.raises(UserError, match=r"(?s)fix_data_dir.*'a-2' is missing from text.*'c' is in text but not"):
        perturb.three_way(make(tmp_path / "bad", text="a-1\nb-1\nc\n", wav_scp=FEATS), tmp_path / "sp")
    with pytest.raises(UserError, match="a directory of its own"):
        subset.by_count("first", tmp_path / "sp", 1, tmp_path / "good/../sp")
    assert contents(tmp_path / "sp") == before
    assert not list(tmp_path.glob(".*"))


def test_split_follows_its_source(tmp_path):
    data = make(tmp_path / "data")
    link_features(data)
    split(data, 2, per_utterance=False)
    assert contents(data / "split2/2")["feats.scp"] == "b-1 /x.ark:400\n"
    (data / "feats.scp").unlink()
    (data / "text").write_text("a-1\na-2\nb-1 NEW\n")
    split(data, 2, per_utterance=False)
    assert contents(data / "split2/2")["text"] == "b-1 NEW\n"
    assert not (data / "split2/2/feats.scp").exists()
    with pytest.raises(UserError, match=r"only 2 speakers.*--per-utt"):
        split(data, 3, per_utterance=False)


def test_combine_mixes_segmented_and_whole_recordings(tmp_path, capsys):
    cut = {"wav.scp": "r x\n", "segments": "c-1 r 1 2\nc-2 r 2 3\n", "text": "c-1 C\n", "ctm": "r 9\nr 10\n"}
    sources = make(tmp_path / "whole", ctm="s 1\n"), make(tmp_path / "cut", cut)
    joined = join(tmp_path / "all", *sources, extra_files=["ctm"])
    check(tmp_path / "all")
    assert joined["segments"] == "a-1 a-1 0 -1\na-2 a-2 0 -1\nb-1 b-1 0 -1\nc-1 r 1 2\n"
    assert joined["ctm"] == "r 9\nr 10\ns 1\n"
    assert joined["dropped.txt"] == "c-2 utterance not in text\n"
    assert f"Left out utt2dur, which is not in {sources[1]}" in capsys.readouterr().out
    assert "c-2" in join(tmp_path / "all", *sources, skip_fix=True)["spk2utt"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"text": "a-1 TWO\n"}, "'a-1' is in .*one/text:1 and .*two/text:1"),
        ({"wav_scp": None, "feats_scp": FEATS}, "no audio or features"),
        ({"reco2file_and_channel": "a-1 f A\na-2 f A\nb-1 f B\n"}, "chooses channels"),
    ],
)
def test_combine_refuses(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        join(tmp_path / "all", make(tmp_path / "one"), make(tmp_path / "two", **changes))
    assert not (tmp_path / "all").exists()


def test_three_way_tables_are_those_that_experiments_have_fingerprinted(tmp_path):
    perturb.three_way(make(tmp_path / "data", feats_scp=FEATS), tmp_path / "sp")
    tables = contents(tmp_path / "sp")
    assert set(tables) == {*SMALL, "utt2uniq"}
    assert tables["wav.scp"] == SMALL["wav.scp"] + "".join(
        f"sp{speed}-a-1 conformer-asr wav --speed {speed} '/x/a 1.wav' |\n"
        f"sp{speed}-a-2 cat /x/a2.wav | conformer-asr wav --speed {speed} - |\n"
        f"sp{speed}-b-1 conformer-asr wav --speed {speed} /x/b1.wav |\n"
        for speed in (0.9, 1.1)
    )
    assert tables["utt2dur"].split()[7::2] == ["3.3333", "1.6667", "0.0000", "2.7273", "1.3636", "0.0000"]
    assert tables["text"].endswith("sp1.1-a-2 我们 用\nsp1.1-b-1\n")
    assert tables["spk2utt"].endswith("sp1.1-a sp1.1-a-1 sp1.1-a-2\nsp1.1-b sp1.1-b-1\n")
    assert tables["utt2uniq"].endswith("sp1.1-b-1 b-1\n")


def test_perturbed_segments_keep_their_samples(tmp_path):
    segments = "a-1 r 0.0000625 3599.9999375 1\na-2 r 9 -1\nb-1 r 0 1\n"
    data = make(tmp_path / "data", wav_scp="r x\n", segments=segments, reco2dur="r 3600\n", utt2dur=None)
    perturb.at_factor("0.9", data, tmp_path / "sp")
    check(tmp_path / "sp")
    table = read_table(tmp_path / "sp/segments")
    recording, start, end, channel = table["sp0.9-a-1"].split()
    assert (recording, channel) == ("sp0.9-r", "1")
    assert [round(float(time) * 0.9 * 48000) for time in (start, end)] == [3, 3600 * 48000 - 3]
    assert table["sp0.9-a-2"] == "sp0.9-r 10.000000 -1"
    assert contents(tmp_path / "sp")["reco2dur"] == "sp0.9-r 4000.000000\n"


def test_what_cannot_be_perturbed(tmp_path, capsys):
    features = make(tmp_path / "features", wav_scp=None, feats_scp=FEATS)
    check(features)
    perturb.three_way(features, tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(features)
    assert "without speed perturbation" in capsys.readouterr().out
    perturb.at_factor("1.1", make(tmp_path / "data"), tmp_path / "fast")
    by_sox = make(tmp_path / "by_sox", {"wav.scp": "a x\nsp0.9-a sox x -t wav - speed 0.9 |\n"})
    for factor, source, message in (
        ("0.9", features, "no wav.scp"),
        ("0,9", by_sox, "FACTOR"),
        ("3", by_sox, "FACTOR"),
    ):
        with pytest.raises(UserError, match=message):
            perturb.at_factor(factor, source, tmp_path / "sp")
    for source in (tmp_path / "fast", by_sox):
        with pytest.raises(UserError, match="perturbed already"):
            perturb.three_way(source, tmp_path / "sp")


def test_kaldi_reads_a_combined_and_perturbed_directory(tmp_path):
    extract, to_duration = reference_program("extract-segments"), reference_program("wav-to-duration")
    audio = write_noise(tmp_path / "noise.wav", seconds=2)
    whole = make(tmp_path / "whole", {"wav.scp": f"w {audio}\n"})
    join(tmp_path / "all", whole, make(tmp_path / "cut", {"wav.scp": f"r {audio}\n", "segments": "c r 0.5 1.5\n"}))
    perturb.at_factor("0.8", tmp_path / "all", tmp_path / "sp")
    script = '. "$1/path.sh"; "$2" scp:wav.scp segments ark:cut; "$3" --read-entire-file ark:cut ark,t:lengths'
    run("bash", "-ec", script, "-", ROOT, extract, to_duration, cwd=tmp_path / "sp")
    lengths = {key: float(value) for key, value in read_table(tmp_path / "sp/lengths").items()}
    assert lengths == pytest.approx({"sp0.8-c": 1.25, "sp0.8-w": 2.5}, abs=1e-3)


def test_the_scripts_take_kaldis_arguments(tmp_path):
    def tool(name, *arguments, status=0):
        return run(ROOT / "utils" / f"{name}.sh", *arguments, status=status, cwd=tmp_path)

    data = make(tmp_path / AWKWARD_NAME, text=None, spk2utt=None)
    (tmp_path / "-list").write_text("b m\r\nabsent f\r\n")
    assert "spk2utt is missing" in tool("validate_data_dir", "--no-text", data, status=1)
    assert "kept 3 utterances" in tool("fix_data_dir", data)
    flags = ["--non-print", "--no-feats", "--no-wav", "false", "--no-spk-sort", "--no-text"]
    assert tool("validate_data_dir", *flags, data) == f"{data} is valid: 3 utterances, 2 speakers\n"
    assert "-list:2: 'absent' is not in" in tool("subset_data_dir", "--spk-list", "-list", data, "b")
    tool("subset_data_dir", "--first", data, 2, "a")
    tool("subset_data_dir", "--utt-list", "a/utt2spk", data, "listed")
    assert contents(tmp_path / "listed") == contents(tmp_path / "a")
    tool("combine_data", "--skip-fix", "true", "--extra-files", "utt2dur", "all", "b", "a")
    assert contents(tmp_path / "all") == contents(data)
    assert "split3utt: 3 parts of 1 to 1" in tool("split_data", "--per-utt", data, 3)
    assert "3 utterances" in tool("perturb_data_dir_speed", 0.9, data, "slow")
    assert "9 utterances" in tool("perturb_data_dir_speed_3way", data, "sp")
    assert "exclude each other" in tool("subset_data_dir", "--first", "--last", data, 1, "x", status=1)
    assert "positive whole number" in tool("split_data", data, 0, status=1)
    assert not (tmp_path / "oops").exists()
