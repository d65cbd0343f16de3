"""Stage 0 on the user's own data: each kind of source, as people really save it."""

import csv
import gzip
import io
import json
import os
import random
import shutil
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile

from conformer_asr.base.errors import UserError
from conformer_asr.base.textfile import MAX_LINE_LENGTH, iter_lines
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.data.tables import read_table, write_table
from conformer_asr.prepare.entries import Reading
from conformer_asr.prepare.manifest import read_manifest
from conformer_asr.prepare.run import prepare_own_corpus, prepare_source
from conformer_asr.prepare.set_names import set_parts, split_sources
from conformer_asr.prepare.sources import source_digest
from conformer_asr.prepare.timed_text import PIECE_SECONDS, Timed, cut_at_pauses
from support import AWKWARD_NAME, ROOT, reference_program, run, write_noise

TEXTS = {"a": "Hello, world", "b": "NA", "c": "007", "d": "null", "e": "我们用 wifi [noise]"}
NORMALISED = {"a": "HELLO WORLD", "b": "NA", "c": "007", "d": "NULL", "e": "我们用 WIFI [noise]"}
ROWS = [(f"audio/{key}.wav", text) for key, text in TEXTS.items()]
TABLES = ("wav.scp", "feats.scp", "segments", "reco2file_and_channel", "text", "utt2spk", "spk2utt", "utt2dur")


@pytest.fixture(autouse=True)
def inside_a_folder_with_audio(tmp_path, monkeypatch):
    for seed, key in enumerate(TEXTS):
        write_noise(tmp_path / AWKWARD_NAME / f"audio/{key}.wav", 0.5, seed=seed)
    monkeypatch.chdir(tmp_path / AWKWARD_NAME)
    yield
    assert not list(tmp_path.rglob("oops"))


def save(name, content, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode(encoding))
    return Path(name)


def tables_of(folder):
    return {name: read_table(Path(folder, name)) for name in TABLES if Path(folder, name).exists()}


def prepare(source, **reading):
    prepare_source([Path(source)], Path("out"), Reading(**reading), 2)
    return tables_of("out")


def refusal(source, **reading):
    with pytest.raises(UserError) as error:
        prepare(source, **reading)
    assert not Path("out/text").exists()
    return str(error.value)


def sounds():
    return {one.id: one.content for one in load_groups(group_by_recording(read_signals(Path("out")).items()))}


def sheet(rows, **options):
    buffer = io.StringIO()
    csv.writer(buffer, **options).writerows(rows)
    return buffer.getvalue()


def json_lines(rows, *names):
    return "".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)


def kaldi_dir(**tables):
    for name, table in tables.items():
        write_table(Path("kaldi", name.replace("_scp", ".scp")), table)
    return "kaldi"


def clean_kaldi_dir():
    return kaldi_dir(wav_scp={key: f"audio/{key}.wav" for key in TEXTS}, text=TEXTS)


MANIFESTS = {
    "array.json": json.dumps([{"audio_path": path, "text": text, "duration": 99} for path, text in ROWS], indent=2),
    "nemo.json": json_lines(ROWS, "audio_filepath", "text"),
    "data.list": json_lines([(Path(path).stem, path, text) for path, text in ROWS], "key", "wav", "txt"),
    "plain.csv": sheet([("path", "text"), *ROWS]),
    "quoted.tsv": sheet([("wav", "sentence"), *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "pandas.tsv": sheet(
        [("", "text", "path"), *((n, text, path) for n, (path, text) in enumerate(ROWS))], delimiter="\t"
    ),
    "excel.csv": "\ufeffsep=;\r\nMy recordings;;;\r\n;;;\r\n"
    + sheet(
        [(" Audio Path", "TRANSCRIPT", "Duration (s)", ""), *((p, t, "9,5", "") for p, t in ROWS[::-1])], delimiter=";"
    )
    + ";;;\r\n;;;",
    "windows.csv": sheet([("File Name", "Text"), *((path.replace("/", "\\"), text) for path, text in ROWS)]),
    "two lines.csv": sheet([("text", "file"), *((text.replace(" ", "\n"), path) for path, text in ROWS)]),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_every_manifest_gives_the_same_directory(name, monkeypatch):
    expected = prepare(clean_kaldi_dir())
    assert expected["text"] == NORMALISED
    assert set(expected["utt2dur"].values()) == {"0.5000"}
    manifest = save(name, MANIFESTS[name]).absolute()
    monkeypatch.chdir("audio")  # relative paths start at the manifest
    assert prepare(manifest) == expected


def test_a_folder_and_a_gzipped_manifest_do_too():
    expected = prepare(clean_kaldi_dir())
    Path("m.jsonl.gz").write_bytes(gzip.compress(MANIFESTS["nemo.json"].encode()))
    assert prepare("m.jsonl.gz") == expected
    for key, text in TEXTS.items():
        save(f"audio/{key}.wav.TXT" if key == "a" else f"audio/{key}.txt", text.replace(" ", "\r\n"), "utf-16")
    save("audio/README.txt", "Not a transcript")
    save("audio/._a.wav", "macOS's")
    os.symlink(".", "audio/loop")
    assert prepare("audio") == expected


def test_common_voice():
    shutil.move("audio", "clips")
    rows = ['s1\ta.wav\t"Go, he said\t2\t', 's1\tb.wav\tand left"\t2\t', 's2\tc.wav\t"Yes" is 5" long\t\t']
    tables = prepare(save("validated.tsv", "\n".join(["client_id\tpath\tsentence\tup_votes\tage", *rows])))
    assert tables["text"] == {"a": "GO HE SAID", "b": "AND LEFT", "c": "YES IS 5 LONG"}
    assert tables["spk2utt"] == {"s1": "a b", "s2": "c"}


@pytest.mark.parametrize("seed", range(10))
def test_messy_tables_equal_clean_ones(seed):
    rng = random.Random(seed)
    expected = prepare(clean_kaldi_dir())
    for name in ("wav.scp", "text"):
        lines = [*Path("kaldi", name).read_text().splitlines(), "", " \t"]
        rng.shuffle(lines)
        lines = [
            line.replace(" ", rng.choice([" ", "\t", "   ", "\u00a0", "\u3000"])) + rng.choice(["", " "])
            for line in lines
        ]
        save(
            f"kaldi/{name}", rng.choice(["\n", "\r\n", "\r"]).join(lines), rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        )
    assert prepare("kaldi") == expected


@pytest.mark.parametrize("seed", range(30))
def test_any_cell_that_a_spreadsheet_writes_comes_back(seed):
    rng = random.Random(seed)
    texts = ["".join(rng.choices("ab ,;\"'\n=+|", k=rng.randint(1, 8))) for _ in range(20)]
    columns = rng.sample(range(3), 3)
    rows = [("path", "text", "speaker"), *((f"{n}.wav", text, f"s{n}") for n, text in enumerate(texts))]
    content = sheet(([row[column] for column in columns] for row in rows), delimiter=rng.choice(",;\t"))
    source = read_manifest(save("m.csv", content), "utf-8")
    assert [(entry.text.split(), entry.speaker) for entry in source.entries] == [
        (text.split(), f"s{n}") for n, text in enumerate(texts)
    ]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_stray_quote_swallows_no_neighbour(delimiter):
    lines = ["path,text,speaker", 'audio/a.wav,"open,s1', "audio/b.wav,plain,s2", 'audio/c.wav,close",s3']
    tables = prepare(save("m.csv", "\n".join(lines).replace(",", delimiter)))
    assert tables["text"] == {"a": "OPEN", "b": "PLAIN", "c": "CLOSE"}
    assert tables["utt2spk"] == {"a": "s1", "b": "s2", "c": "s3"}


def test_a_number_in_json_stays_as_written():
    assert prepare(save("m.json", '[{"id": 10, "wav": "audio/a.wav", "text": 1.50}]'))["text"] == {"10": "1.50"}


def test_a_legacy_encoding_must_be_named():
    save("m.csv", MANIFESTS["plain.csv"], "gbk")
    assert "m.csv:6: not valid utf-8" in refusal("m.csv")
    assert "--encoding" in refusal("m.csv")
    run(ROOT / "steps/prepare_data.sh", "--encoding", "gbk", "m.csv", "out")
    assert tables_of("out")["text"] == NORMALISED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "clip,words\naudio/a.wav,hi", "no header line that names the audio"),
        ("m.csv", "path,text\naudio/a.wav,hi, there", "m.csv:2: more cells than the header"),
        ("m.csv", "path,text,Text\naudio/a.wav,hi,ho", "Two columns"),
        ("m.csv", "path,text\naudio/a.wav,hi\n\naudio/a.wav,ho", r"m.csv:2 and .*m.csv:4 are both utterance a"),
        ("m.csv", "id,path,text\nu,audio/a.wav,hi\nu,audio/b.wav,ho", r"m.csv:2 and .*m.csv:3 are both utterance u"),
        ("m.csv", "path,text\ntouch oops |,hi", "cannot stand in wav.scp"),
        ("m.csv", 'path,text,start,end\naudio/a.wav,hi,0,"1,250"', "'1,250' is not a clear time"),
        ("m.csv", "path,text,start,end\naudio/a.wav,hi,0.4,0.1", "cannot run from 0.4 to 0.1"),
        ("m.csv", "path,text,start,end\naudio/a.wav,hi,,0.1", "only one of its start and its end"),
        ("m.csv", "path,text,start,end\naudio/a.wav,hi,0.1,", "only one of its start and its end"),
        ("m.csv", "path,text,Start (ms),End (ms)\naudio/a.wav,hi,0,100", "looks like a time"),
        ("m.csv", "path,text", "no audio file has a transcript"),
        ("m.json", '[{"wav": "audio/a.wav", "txt": "hi"},\n{"wav": ', "m.json:2: not valid JSON"),
        ("m.json", '[{"wav": "audio/a.wav", "txt": "hi"},', "is cut"),
        (
            "m.json",
            '{"wav": "a"\n{"wav": "gone", "txt": ""}\n{wav}',
            r"(?s)json:1: not valid.*json:3: not.*json:2: .*No such",
        ),
        ("m.json", '{"wav": "audio/a.wav", "txt": ["hi"]}', "m.json:1: the text must be text"),
        ("m.json", '{"clip": "audio/a.wav"}', "no entry that names the audio"),
        ("m.xlsx", "PK", "Save its sheet as CSV"),
        ("kaldi/wav.scp", "a audio/a.wav", "text file is missing"),
    ],
)
def test_a_bad_source_is_explained(name, content, message):
    with pytest.raises(UserError, match=message):
        prepare(save(name, content))


def test_all_problems_are_named_at_once():
    save("audio/a.wav", "")
    save("audio/b.wav", "not audio")
    os.truncate("audio/c.wav", 3000)
    os.remove("audio/d.wav")
    message = refusal(save("m.csv", MANIFESTS["plain.csv"] + "audio/e.wav,again\n"))
    for line, cause in ((2, "empty"), (3, "not readable"), (4, "truncated"), (5, "No such file"), (7, "are both")):
        assert any(f"m.csv:{line}" in text and cause in text for text in message.splitlines())
    assert len(Path("out/problems.txt").read_text().splitlines()) == 5


def test_a_repeated_key_hides_no_other_problem():
    kaldi_dir(wav_scp={"a": "gone.wav"})
    save("kaldi/text", "a hi\na ho\n")
    assert all(cause in refusal("kaldi") for cause in ("'a' is on lines 1 and 2", "No such file"))


def test_an_empty_recording_may_stand_beside_segments():
    write_noise(Path("empty.wav"), 0)
    prepare(save("m.csv", "path,text,start,end\nempty.wav,,,\naudio/a.wav,hi,0,0.2"))
    assert [audio.seconds for audio in sounds().values()] == [0.2, 0]


def test_a_line_past_the_limit_is_refused():
    with pytest.raises(UserError, match="text:2: the line is longer than the limit"):
        list(iter_lines(save("text", "a b\nc " + "d" * (MAX_LINE_LENGTH + 1))))


def test_lines_are_whole_across_blocks(monkeypatch):
    monkeypatch.setattr("conformer_asr.base.textfile._BLOCK_BYTES", 3)
    assert list(iter_lines(save("text", "你好\r\n\r\nab\rc", "utf-16"))) == [(1, "你好"), (3, "ab"), (4, "c")]


def test_given_ids_are_kept_and_twin_file_names_are_told_apart():
    ids = ["1_2", "13_1", "Z", "语"]
    tables = prepare(
        kaldi_dir(wav_scp=dict(zip(ids, (path for path, _ in ROWS), strict=False)), text=dict.fromkeys(ids, "hi"))
    )
    assert list(tables["utt2spk"].items()) == [(key, key) for key in sorted(ids)]
    for name in ("Ann Lee/1", "bob/1", "bob/x y", "bob/x_y"):
        write_noise(Path(f"folder/{name}.wav"), 0.2)
        save(f"folder/{name}.txt", name)
    tables = prepare("folder")
    assert sorted(tables["text"].values()) == ["ANN LEE 1", "BOB 1", "BOB X Y", "BOB X Y"]
    assert tables["utt2spk"]["Ann_Lee-1"] == "Ann_Lee"
    assert len(tables["spk2utt"]["bob"].split()) == 3


def test_a_few_unpaired_are_listed_and_many_are_an_error(capsys):
    keys = [f"u{number:02d}" for number in range(40)]
    wavs, texts = dict.fromkeys(keys[1:], "audio/a.wav"), dict.fromkeys(keys[:-1], "hi")
    assert len(prepare(kaldi_dir(wav_scp=wavs, text=texts))["text"]) == 38
    assert "2 excluded" in capsys.readouterr().out
    assert (
        Path("out/excluded.txt").read_text() == "u00 has a transcript but no audio\nu39 has audio but no transcript\n"
    )
    shutil.rmtree("out")
    assert "3 utterances lack audio or text, more than 5%" in refusal(kaldi_dir(text=dict.fromkeys(keys[:-2], "hi")))


def test_relative_paths_and_pipes_start_where_kaldi_was_run(monkeypatch):
    write_table(Path("data/train/wav.scp"), {"a": "audio/a.wav", "b": "cat <audio/b.wav|"})
    write_table(Path("data/train/text"), {"a": "hi", "b": "ho"})
    source = Path("data/train").absolute()
    monkeypatch.chdir("..")
    prepare(source)
    assert [audio.seconds for audio in sounds().values()] == [0.5, 0.5]
    before = source_digest(source, Reading())
    write_noise(source / "../../audio/b.wav", 0.7)
    assert source_digest(source, Reading()) != before


def test_the_source_is_never_written_to():
    clean_kaldi_dir()
    for source, output in (("kaldi", "kaldi"), ("kaldi/wav.scp", "kaldi"), ("audio", "audio/out")):
        with pytest.raises(UserError, match="into your source"):
            prepare_source([Path(source)], Path(output), Reading(), 1)


def test_segments_may_end_at_the_end_but_not_far_past_it():
    write_noise(Path("long.wav"), 4)
    segments = {"a": "r 0.25 1", "b": "r 2 -1", "c": "r 3 4.5"}
    source = kaldi_dir(wav_scp={"r": "long.wav"}, segments=segments, text=dict.fromkeys(segments, "hi"))
    assert prepare(source)["segments"] == {"a": "r 0.25 1.0", "b": "r 2.0 4.0", "c": "r 3.0 4.0"}
    assert np.array_equal(sounds()["a"].samples, soundfile.read("long.wav", dtype="float32")[0][4000:16000])
    shutil.rmtree("out")
    message = refusal(kaldi_dir(segments={"a": "r 3 4.6", "b": "x 0 1", "c": "r 1,5 2"}))
    assert all(cause in message for cause in ("runs past the end", "which wav.scp lacks", "times such as 1.25"))
    assert "segments" not in prepare(save("m.csv", MANIFESTS["plain.csv"]))
    assert prepare(save("m.csv", "path;text;start;end\nlong.wav;hi;0:01,5;2,250\naudio/a.wav;ho;;"))["segments"] == {
        "a": "a 0.0 0.5",
        "long-0000150-0000225": "long 1.5 2.25",
    }


@pytest.fixture
def call():
    sides = np.random.default_rng(0).normal(0, 0.1, (16000, 2))
    soundfile.write("call.wav", sides, 8000)
    return soundfile.read("call.wav", dtype="float32")[0].T


def test_the_sides_of_a_call_are_honoured(call):
    texts = {"a": "hi", "b": "ho"}
    sides = {"x": "call A", "y": "call B"}
    source = kaldi_dir(
        wav_scp=dict.fromkeys("xy", "call.wav"),
        segments={"a": "x 0 1", "b": "y 1 2"},
        text=texts,
        reco2file_and_channel=sides,
    )
    rows = [("a", "call.wav", "hi", 0, 1, 0), ("b", "call.wav", "ho", 1, 1, "B")]
    manifest = save("m.json", json_lines(rows, "id", "wav", "text", "offset", "duration", "channel"))
    for path in (source, manifest):
        assert list(prepare(path, channel="mix")["reco2file_and_channel"].values()) == ["call A", "call B"]
        assert np.array_equal(sounds()["a"].samples, call[0, :8000])
        assert np.array_equal(sounds()["b"].samples, call[1, 8000:])


def test_segments_over_differing_channels_need_a_choice(call):
    source = kaldi_dir(wav_scp={"r": "call.wav"}, segments={"a": "r 0 2"}, text={"a": "hi"})
    assert "its channels differ" in refusal(source)
    assert "its channels differ" in run(ROOT / "steps/make_fbank.sh", source, status=1)
    assert "there is no channel 2" in refusal(source, channel="2")
    for channel, expected in {
        "1": {"a": call[1]},
        "mix": {"a": call.mean(0)},
        "each": {"a-A": call[0], "a-B": call[1]},
    }.items():
        prepare(source, channel=channel)
        np.testing.assert_equal({key: audio.samples for key, audio in sounds().items()}, expected)
    soundfile.write("call.wav", np.stack([call[0], 0.5 * call[0]], 1), 8000)  # one voice on both
    assert prepare(source)["text"] == {"a": "HI"}


@pytest.mark.parametrize(
    "options", [["--compress=true"], ["--compress=true", "--compression-method=5"], ["--binary=false"]]
)
def test_kaldis_feature_arks_are_read(options):
    matrices = {key: np.random.default_rng(0).normal(size=(frames, 13)) for key, frames in (("a", 50), ("b", 4))}
    kaldiio.save_ark("plain.ark", matrices)
    kaldi_dir(text={"a": "hi", "b": "ho", "c": "hu"})
    mode = "ark,t,scp" if "--binary=false" in options else "ark,scp"
    run(reference_program("copy-feats"), *options, "ark:plain.ark", f"{mode}:raw.ark,kaldi/feats.scp")
    places = read_table(Path("kaldi/feats.scp"))
    kaldi_dir(feats_scp=places | {"c": places["a"] + "[10:19]"})
    assert prepare("kaldi")["utt2dur"] == {"a": "0.5000", "b": "0.0400", "c": "0.1000"}
    for key, expected in (matrices | {"c": matrices["a"][10:20]}).items():
        np.testing.assert_allclose(sounds()[key], expected, atol=0.03)
    shutil.rmtree("out")
    os.truncate("raw.ark", 300)
    assert "no whole, finite Kaldi matrix" in refusal("kaldi")
    assert "are not run" in refusal(kaldi_dir(feats_scp=dict.fromkeys("abc", "touch oops |")))


def test_an_old_directory_whose_audio_is_gone_names_its_features():
    kaldi_dir(wav_scp={"a": "gone.wav"}, text={"a": "hi"})
    kaldiio.save_ark("raw.ark", {"a": np.ones((20, 13))}, "kaldi/feats.scp")
    assert "kaldi/feats.scp" in refusal("kaldi")
    assert prepare("kaldi/feats.scp")["utt2dur"] == {"a": "0.2000"}


def long_talk():
    write_noise(Path("talks/t.wav"), 60, 8000)
    return [Timed(start, start + 3, f"word{start}") for start in range(1, 56, 5)]


def subtitles(cues):
    return "\n".join(
        f"{n}\n00:00:{a:02d},000 --> 00:00:{b:02d},000\n{text}\n" for n, (a, b, text, _) in enumerate(cues, 1)
    )


def test_a_long_recording_is_cut_where_times_are_known_and_otherwise_listed(capsys):
    words = long_talk()
    transcript = " ".join(word.text for word in words).upper()
    save("talks/t.txt", transcript)
    save("talks/t.srt", subtitles(words[1:]))  # not of this transcript
    assert list(prepare("talks")["text"]) == ["t"]
    assert Path("out/too_long.txt").read_text() == "t 60.00 (its timed text has other words than its transcript)\n"
    assert "1 too long to train on" in capsys.readouterr().out

    save("talks/t.srt", subtitles(words))
    cut = prepare("talks")
    assert " ".join(cut["text"].values()) == transcript
    assert max(map(float, cut["utt2dur"].values())) <= PIECE_SECONDS + 0.5
    assert not Path("out/too_long.txt").read_text()
    os.remove("talks/t.srt")
    save("kaldi/ctm", "".join(f"t 1 {word.start} 3 {word.text}\n" for word in words))
    assert prepare(kaldi_dir(wav_scp={"t": "talks/t.wav"}, text={"t": f"[noise] {transcript}"})) == cut


def test_subtitles_alone_are_a_transcript():
    content = subtitles(long_talk()[:2])
    cues = (
        content.replace(",", ".").replace("word1", "<v Ann><i>R&amp;D\n<noise></i>").replace("word6", "x < y > z\n101")
    )
    save("talks/t.vtt", f"WEBVTT\n\nNOTE check\nthis\n\nintro-{cues}")
    assert prepare("talks")["text"] == {"t-0000100-0000400": "R D <noise>", "t-0000600-0000900": "X Y Z 101"}
    shutil.rmtree("out")
    for damaged in (content.replace("00:00:06,000", "6"), content.replace("\n\n", "\n")):
        save("talks/t.srt", damaged)
        assert "is not one cue with times" in refusal("talks")


@pytest.mark.parametrize("seed", range(20))
def test_cutting_keeps_each_word_whole_and_in_order(seed):
    times = np.cumsum(np.random.default_rng(seed).choice([0, 0.1, 0.4, 2], 400) + np.tile([0, 0.1], 200))
    words = [Timed(start, end, str(index)) for index, (start, end) in enumerate(times.reshape(-1, 2))]
    pieces = cut_at_pauses(words, 0, times[-1])
    assert [int(text) for piece in pieces for text in piece.text.split()] == list(range(200))
    for piece, following in zip(pieces, [*pieces[1:], Timed(times[-1], 0, "")], strict=True):
        assert piece.end <= min(following.start, piece.start + PIECE_SECONDS + 0.5) + 1e-9
        assert all(piece.start <= words[int(n)].start and words[int(n)].end <= piece.end for n in piece.text.split())


def split(rows, **given):
    for number in {row[0] for row in rows}:
        write_noise(Path(f"many/{number}.wav"), 1, 8000, seed=number)
    cells = [(f"many/{number}.wav", *rest) for number, *rest in rows]
    manifest = save("m.csv", sheet([("path", "speaker", "text", "start", "end"), *cells]))
    sets = {"train": [manifest], "dev": [], "test": []} | given
    prepare_own_corpus(sets, Path("data"), {path: Reading() for paths in sets.values() for path in paths}, 2)
    return {name: tables_of(f"data/{name}") for name in ("train", "dev", "test")}


def test_dev_and_test_are_split_off_by_speaker_whatever_the_order():
    rows = [(number, f"s{number % 20}", "hi") for number in range(60)]
    sets = split(rows)
    assert [len(tables["text"]) for tables in sets.values()] == [48, 6, 6]
    assert sum(len(tables["spk2utt"]) for tables in sets.values()) == 20
    assert not list(Path("data").glob("*/speaker_dependent"))
    assert split(rows[::-1]) == sets
    blanked = split([(number, speaker, text * (number >= 20)) for number, speaker, text in rows])
    assert all(blanked[name]["spk2utt"].keys() == sets[name]["spk2utt"].keys() for name in sets)
    assert sum(path.read_text().count("has an empty transcript") for path in Path("data").glob("*/excluded.txt")) == 20
    split([*rows, (60, "", "hi")])
    assert Path("data/test/speaker_dependent").exists()


def test_folders_name_the_speakers_of_each_source_that_names_none():
    for name in ("more/s0/x", "more/s1/y", "one/s1/z"):
        save(f"{name}.txt", "hi")
        write_noise(Path(f"{name}.wav"), 0.2)
    sets = split([(number, f"s{number}", "hi") for number in range(4)], dev=[Path("more")], test=[Path("one")])
    assert sets["test"]["utt2spk"] == {"z": "s1"}
    assert Path("data/test/speaker_dependent").exists()
    prepare_source([Path("m.csv"), Path("more")], Path("out"), Reading(), 1)
    assert tables_of("out")["spk2utt"]["s0"] == "0 x"


def test_perturbed_copies_of_features_stay_in_train_with_their_speaker():
    keys = [f"{prefix}s{number}-u" for prefix in ("", "sp0.9-") for number in range(5)]
    kaldi_dir(text=dict.fromkeys(keys, "hi"), utt2spk={key: key[:-2] for key in keys})
    kaldiio.save_ark("raw.ark", dict.fromkeys(keys, np.ones((20, 13))), "kaldi/feats.scp")
    sets = split([], train=[Path("kaldi")])
    assert [len(tables["text"]) for tables in sets.values()] == [6, 1, 1]
    assert len({key.removeprefix("sp0.9-") for key in sets["train"]["text"]}) == 3


def test_without_speakers_whole_recordings_are_split_off_and_labelled(capsys):
    sets = split([(number, "", "hi", start, start + 0.5) for number in range(10) for start in (0, 0.5)])
    assert [len(tables["wav.scp"]) for tables in sets.values()] == [8, 1, 1]
    assert "speaker-dependent" in capsys.readouterr().out
    assert "(speaker-dependent)" in run(ROOT / "steps/score.sh", "data/test/text", "data/test/text", "score")
    split([(number, f"s{number}", "hi") for number in range(3)])
    assert not list(Path("data").glob("*/speaker_dependent"))
    with pytest.raises(UserError, match=r"2 usable recordings.*--test and --dev"):
        split([(0, "", "hi"), (1, "", "ho")])


def test_a_given_test_set_keeps_empty_transcripts_and_its_overlaps_are_reported():
    test = save(
        "test.csv", "path,speaker,text\naudio/a.wav,s1,\naudio/b.wav,new,<script>alert(1)</script> €5\ncopy.wav,new,hi"
    )
    write_noise(Path("copy.wav"), 1, 8000, seed=1)
    sets = split(
        [(number, f"s{number % 2}", "hi") for number in range(2)],
        test=[test],
        dev=[save("m2.csv", MANIFESTS["plain.csv"])],
    )
    assert sets["test"]["text"]["a"] == ""
    assert [path.parent.name for path in Path("data").glob("*/speaker_dependent")] == ["test"]
    findings = Path("data/findings.txt").read_text()
    for line in (
        "Speakers shared with train: test a",
        "Audio shared with train: test copy as 1",
        "Sentences shared with train: test copy",
        "Digits: test b",
    ):
        assert line in findings
    page = Path("data/data_report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "EURO SIGN" in page


def test_the_report_finds_and_pictures_bad_audio():
    noise = np.random.default_rng(0).normal(0, 0.1, 16000)
    files = {
        "gap": np.concatenate([noise, np.zeros(64000), noise]),
        "loud": np.clip(9 * noise, -1, 1),
        "mute": 0 * noise,
        "wordy": noise,
    }
    for name, samples in (
        files | {f"fine{number}": noise[number:] * 0.9 for number in range(5)} | {"twin": noise}
    ).items():
        save(f"folder/{name}.txt", "ten letter " * (9 if name == "wordy" else round(len(samples) / 16000)))
        soundfile.write(f"folder/{name}.wav", samples, 16000)
    prepare("folder")
    assert [line.split(" s of")[0] for line in Path("out/findings.txt").read_text().splitlines()] == [
        "Suspicious characters per second: wordy 81.0 characters a second",
        "Long silences: gap 4.0",
        f"Clipping: loud {np.mean(np.abs(9 * noise) >= 0.98):.1%} clipped",
        "No sound: mute",
        "Repeated audio: wordy as twin",
    ]
    page = Path("out/data_report.html").read_text()
    assert page.count('alt="waveform"') == page.count('alt="spectrogram"') == 3


def test_lists_of_sources_and_the_names_of_test_sets():
    save("a, b.csv", "")
    assert split_sources("audio,a, b.csv, absent") == list(map(os.path.abspath, ["audio", "a, b.csv", "absent"]))
    assert list(set_parts(["/t"], [], ["/x/my calls.jsonl", "/y/clean/feats.scp"])) == [
        "train",
        "dev",
        "my_calls",
        "clean",
    ]
    assert list(set_parts(["/t"], [], ["/net/data.list", "/meeting/data.list"]))[2:] == ["net", "meeting"]
