"""Stage 0 on each corpus as it is published, served from a loopback address."""

import hashlib
import http.server
import re
import shutil
import tarfile
import threading

import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.data.tables import read_table
from conformer_asr.prepare.download import fetch_corpus
from support import DEMO, ROOT, run, write_noise

PREPARE = ROOT / "steps/prepare_corpus.sh"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        path = server.folder / self.path.lstrip("/")
        if not path.is_file():
            return self.send_error(404)
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0]) if server.resumes else 0
        server.starts.append(start)
        content = path.read_bytes()[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: server.cut_after])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.resumes, server.cut_after, server.starts = tmp_path / "site", True, None, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def pack(archive, folder, name):
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(folder, name)
    return hashlib.md5(archive.read_bytes()).hexdigest()


def use_mirror(recipe, corpus, url):
    config = recipe / f"conf/corpus/{corpus}.yaml"
    config.write_text(re.sub(r"(?m)^url: .*", f"url: {url}", config.read_text()))


def make_an4(root):
    (root / "etc").mkdir(parents=True)
    for name, folder, speakers in (
        ("train", "an4_clstk", [f"f{n:02d}" for n in range(12)]),
        ("test", "an4test_clstk", ["mx"]),
    ):
        for speaker in speakers:
            write_noise(root / "wav" / folder / speaker / f"an1-{speaker}-b.wav", 0.3)
        lines = [f"<s> YES GO </s> (an1-{speaker}-b)\n" for speaker in speakers]
        (root / f"etc/an4_{name}.transcription").write_text("".join(lines))
    return root


def make_librispeech_part(folder, reader):
    write_noise(folder / f"{reader}/7/{reader}-7-0000.flac", 0.3)
    (folder / f"{reader}/7/{reader}-7.trans.txt").write_text(f"{reader}-7-0000 IT'S READ\n")
    return folder


def make_aishell(root, scratch):
    lines = []
    for name, speaker in (("train", "S0002"), ("dev", "S0724"), ("test", "S0764")):
        keys = [f"BAC009{speaker}W{number:04d}" for number in range(25)]
        for key in keys:
            write_noise(scratch / speaker / f"{key}.wav", 0.1)
        pack(root / f"wav/{speaker}.tar.gz", scratch / speaker, f"{name}/{speaker}")
        lines += [f"{key} 而 对 楼市  成交 \n" for key in keys[1:]]
    (root / "transcript").mkdir()
    (root / "transcript/aishell_transcript_v0.8.txt").write_text("".join(lines), encoding="utf-8")
    return root


def test_an4_downloads_once_and_holds_out_speakers(tmp_path, recipe, server):
    pack(server.folder / "b567.tar.gz", make_an4(tmp_path / "an4"), "an4-b567")
    use_mirror(recipe, "an4", f"{server.url}/b567.tar.gz")
    run(recipe / "run.sh", "--corpus", "an4", "--stop-stage", 0)
    assert read_table(recipe / "data/an4/dev/text") == {"f05-an1-b": "YES GO"}
    assert read_table(recipe / "data/an4/test/spk2utt") == {"mx": "mx-an1-b"}
    assert len(read_table(recipe / "data/an4/train/utt2dur")) == 11
    assert "skipped" in run(recipe / "run.sh", "--corpus", "an4", "--stop-stage", 0)
    run(recipe / "run.sh", "--corpus", "an4", "--stage", 0, "--stop-stage", 0)
    assert server.starts == [0]


def test_librispeech_checks_the_publishers_sums_and_keeps_test_names(tmp_path, recipe, server):
    parts = {"train-clean-5": "31", "dev-clean": "12", "test-clean": "12", "test-other": "12"}
    for reader, (part, resource) in enumerate(parts.items()):
        source = make_librispeech_part(tmp_path / part, reader)
        md5 = pack(server.folder / resource / f"{part}.tar.gz", source, f"LibriSpeech/{part}")
        with (server.folder / resource / "md5sum.txt").open("a") as sums:
            sums.write(f"{md5}  {part}.tar.gz\n")
    use_mirror(recipe, "librispeech", server.url)
    command = [recipe / "run.sh", "--corpus", "librispeech", "--stop-stage", 0]
    assert "It lists: dev-clean.tar.gz" in run(*command, "--train", "train-typo", status=1)
    run(*command, "--train", "train-clean-5")
    assert read_table(recipe / "data/librispeech/train/text") == {"0-7-0000": "IT'S READ"}
    assert read_table(recipe / "data/librispeech/test-other/utt2spk") == {"3-7-0000": "3"}


def test_the_parts_of_a_librispeech_copy_are_found(tmp_path, recipe):
    for reader, part in enumerate(["train-a", "train-b", "dev-a", "test-a"]):
        make_librispeech_part(tmp_path / "LibriSpeech" / part, reader)
    run(recipe / "run.sh", "--corpus", "librispeech", "--corpus-dir", "LibriSpeech", "--stop-stage", 0, cwd=tmp_path)
    assert list(read_table(recipe / "data/librispeech/train/text")) == ["0-7-0000", "1-7-0000"]
    assert list(read_table(recipe / "data/librispeech/test/text")) == ["3-7-0000"]


def test_aishell_is_unpacked_outside_the_corpus_folder(tmp_path, server):
    md5 = pack(server.folder / "33/data_aishell.tgz", make_aishell(tmp_path / "source", tmp_path), "data_aishell")
    corpus, data = tmp_path / "downloads/data_aishell", tmp_path / "data"
    run(ROOT / "local/aishell/download.sh", "--md5", md5, server.url, corpus)
    before = sorted(corpus.rglob("*"))
    assert "24 utterances, 1 speakers, 0.00 h; 1 excluded" in run(PREPARE, "aishell", corpus, data)
    assert sorted(corpus.rglob("*")) == before
    assert read_table(data / "dev/text")["BAC009S0724W0001"] == "而对楼市成交"
    assert (data / "test/excluded.txt").read_text() == "BAC009S0764W0000 has audio but no transcript\n"


def test_a_broken_download_resumes(tmp_path, server):
    md5 = pack(server.folder / "a.tgz", make_an4(tmp_path / "an4"), "an4")
    server.cut_after = 1000
    with pytest.raises(UserError, match="same command to resume"):
        fetch_corpus(f"{server.url}/a.tgz", "an4", tmp_path / "downloads/an4", md5)
    assert not (tmp_path / "downloads/an4").exists()
    server.cut_after = None
    fetch_corpus(f"{server.url}/a.tgz", "an4", tmp_path / "downloads/an4", md5)
    assert server.starts == [0, 1000, 2000, 3000]
    assert (tmp_path / "downloads/an4/etc/an4_test.transcription").exists()


def test_a_server_that_cannot_resume_starts_again(tmp_path, server):
    md5 = pack(server.folder / "a.tgz", make_an4(tmp_path / "source"), "an4")
    server.resumes = False
    (tmp_path / "a.tgz.part").write_bytes(b"the start of it")
    fetch_corpus(f"{server.url}/a.tgz", "an4", tmp_path / "an4", md5)
    assert (tmp_path / "an4/wav").is_dir()


def test_a_wrong_checksum_is_refused_and_the_next_try_starts_afresh(tmp_path, server):
    md5 = pack(server.folder / "a.tgz", make_an4(tmp_path / "source"), "an4")
    with pytest.raises(UserError, match=f"has MD5 {md5}"):
        fetch_corpus(f"{server.url}/a.tgz", "an4", tmp_path / "an4", "0" * 32)
    assert not (tmp_path / "an4").exists()
    fetch_corpus(f"{server.url}/a.tgz", "an4", tmp_path / "an4", md5)
    assert server.starts == [0, 0]


def test_all_problems_are_reported_at_once(tmp_path):
    root = make_an4(tmp_path / "an4")
    (root / "wav/an4_clstk/f00/an1-f00-b.wav").write_bytes(b"")
    (root / "wav/an4test_clstk/mx/an1-mx-b.wav").write_text("not audio")
    shutil.rmtree(root / "wav/an4_clstk/f11")
    output = run(PREPARE, "an4", root, tmp_path / "data", status=1)
    assert "an1-f00-b.wav: the file is empty" in output
    assert "an1-mx-b.wav: not readable" in output
    assert "f11-an1-b has a transcript but no audio" in output
    assert not (tmp_path / "data/train").exists()


def test_the_demo_is_small_and_its_sets_share_no_voice_or_sentence():
    assert sum(path.stat().st_size for path in DEMO.rglob("*") if path.is_file()) <= 4_000_000
    tables = [read_table(DEMO / name / "text") for name in ("train", "dev", "test")]
    for groups in (
        [set(table.values()) for table in tables],
        [{key.split("-")[0] for key in table} for table in tables],
    ):
        assert len(set.union(*groups)) == sum(map(len, groups))
