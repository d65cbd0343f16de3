"""Toy models with each option, through tuning, export and their bundles. The weights are random."""

import gzip
import json
import re
import shutil
from functools import partial

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch

from conformer_asr.base.config import DecodeConfig, ExportConfig, FbankConfig, SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment, ModelCard, Tuned
from conformer_asr.base.frames import encoder_frames, receptive_field
from conformer_asr.base.neural_lm_config import NeuralLmConfig
from conformer_asr.base.outputs import write_json
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.data.audio import read_audio
from conformer_asr.data.tables import write_table
from conformer_asr.decode.torch_model import load_network, torch_recognizer
from conformer_asr.decode.tuning import Tuning
from conformer_asr.export.graphs import export_static_encoder
from conformer_asr.export.neural_lm import export_neural_lm
from conformer_asr.export.onnx_bundle import copy_search_files, export_onnx_bundle
from conformer_asr.model.network import MemoryGraph, Network, StepGraph
from conformer_asr.model.neural_lm import NeuralLm
from conformer_asr.runtime.bundle import Bundle
from conformer_asr.runtime.session import open_session
from conformer_asr.runtime.static_window import static_encoder
from conformer_asr.text.vocabulary import Vocabulary
from support import ROOT, TOY_MODEL, demo_utterances

STORED = ROOT / "tests/stored/0.1.0"  # for its tokens and LM
UTTERANCES = demo_utterances("dev", 2)
# The model's settings, the CTC weight, and how its tuned search begins and ends.
VARIANTS = {
    "classic 2x": ({"positions": "transformer_xl", "subsampling": 2, "attention_decay": 1}, 0.3, "CTC.*rescoring 0.5"),
    "CTC alone": (
        {"subsampling": 8, "frontend": "separable", "convolution_norm": "layer", "attention": False},
        1,
        "CTC.*no rescoring",
    ),
    "decoder alone": (
        {"subsampling": 8, "positions": "transformer_xl", "convolution": False, "feed_forward": "gated"},
        0,
        "attention beam 3, .*bonus 4, hotwords 0.75",
    ),
}
METHODS = {
    "greedy": SearchConfig(method="greedy"),
    "ctc": SearchConfig(beam=3),
    "rescoring": SearchConfig(beam=3, attention_weight=0.5),
    "attention": SearchConfig(method="attention", beam=3),
    "joint": SearchConfig(method="joint", beam=3, attention_weight=0.3),
}


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request):
    return VARIANTS[request.param]


@pytest.fixture(scope="module")
def experiment(variant, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exp")
    experiment, data = Experiment(folder), folder / "data"
    shutil.copytree(STORED / "lang", experiment.lang)
    write_table(data / "wav.scp", {key: path for key, path, _ in UTTERANCES})
    write_table(data / "text", {key: text for key, _, text in UTTERANCES})
    model = TrainConfig(model=TOY_MODEL | variant[0], loss={"ctc_weight": variant[1]}).model
    torch.manual_seed(0)
    vocabulary = Vocabulary.load(experiment.lang)
    network = Network(model, 80, len(vocabulary)).requires_grad_(False)
    for weight in network.parameters():
        weight += 0.05 * torch.randn_like(weight)  # so that no bias is 0 and no scale is 1
    network.encoder.frontend.mean += 12
    network.encoder.frontend.scale /= 5
    safetensors.torch.save_file(network.state_dict(), experiment.weights)
    write_json(experiment.card, ModelCard(model=model, fbank=FbankConfig(), max_frames=200).as_dict())

    hotwords, neural_lm = folder / "my words.txt", folder / "neural"
    hotwords.write_text(UTTERANCES[0][2])
    neural_lm.mkdir()
    export_neural_lm(NeuralLm(NeuralLmConfig(dim=8, ffn_dim=8, layers=1), len(vocabulary)), vocabulary, neural_lm)
    grid = DecodeConfig(beam=3, lm_weights=[0.2], length_bonuses=[4], attention_weights=[0.5], neural_lm_weights=[0])
    threads = torch.get_num_threads()
    tuning = Tuning(experiment, grid, STORED / "bundle/lm.arpa", hotwords, neural_lm)
    tuning.finish([tuning.share(torch_recognizer(experiment, tuning.start), data, 1, 1)])
    export_onnx_bundle(experiment, data, ExportConfig(), folder / "onnx")
    yield experiment
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def reference(experiment):
    return torch_recognizer(experiment)


@pytest.fixture
def speech(reference):
    return reference.fbank.of_audio(read_audio(str(UTTERANCES[0][1])))


def stepped(recognizer, tokens, memory):
    """The log-probabilities after each token. The rows swap places at each step, as those of a beam do."""
    advance, rng = recognizer.searcher.stepper(memory), np.random.default_rng(0)
    places, steps = np.zeros(len(tokens), int), []
    for column in tokens.T:
        order = rng.permutation(len(tokens))
        log_probs, places = advance(places[order], column[order]), np.argsort(order)
        steps.append(log_probs[places])
    return np.stack(steps, axis=1)


def edited_copy(experiment, folder, edit):
    copy = shutil.copytree(experiment.folder / "onnx", folder / "bundle")
    manifest = json.loads((copy / "manifest.json").read_text())
    edit(manifest)
    (copy / "manifest.json").write_text(json.dumps(manifest))
    return copy


def test_the_bundle_has_what_the_model_has(experiment, variant):
    settings, ctc_weight, search = variant
    manifest = Bundle(experiment.folder / "onnx").manifest
    assert manifest.output_frame_shift_ms == 10 * settings["subsampling"]
    assert re.fullmatch(search, manifest.search.describe())
    assert {"lm.arpa", "hotwords.txt", "neural_lm.json", "neural_lm.onnx"} <= manifest.checksums.keys()
    assert any(name.startswith("decoder") for name in manifest.checksums) == (ctc_weight < 1)


def test_onnx_matches_pytorch_at_lengths_never_traced(experiment, reference):
    session, rng = open_session(experiment.folder / "onnx/encoder.onnx", 1), np.random.default_rng(0)
    for lengths in ([receptive_field(reference.subsampling)], [333], [501, 250, 17]):
        features = rng.normal(12, 3, (len(lengths), max(lengths), 80)).astype(np.float32)
        outputs = session.run(None, {"features": features, "lengths": np.array(lengths)})
        for row, length in enumerate(lengths):
            expected = [output for output in reference.encoder(features[row, :length]) if output is not None]
            for ours, theirs in zip(outputs, expected, strict=True):
                np.testing.assert_allclose(
                    ours[row, : encoder_frames(length, reference.subsampling)], theirs, atol=1e-3
                )


@pytest.mark.parametrize(("precision", "tolerance"), [("float", 1e-3), ("int8", 0.3)])
def test_the_bundles_networks_are_close_to_pytorch(experiment, reference, speech, precision, tolerance):
    recognizer = Bundle(experiment.folder / "onnx", precision).recognizer(1)
    memory = reference.encoder(speech[:150])[1]
    np.testing.assert_allclose(recognizer.encoder(speech[:150])[1], memory, atol=tolerance)
    tokens = np.random.default_rng(0).integers(2, 40, (4, 9))
    if recognizer.searcher.decoder:
        for inputs in ((tokens, memory[None]), (tokens[:1, :2], memory[None])):
            expected = reference.searcher.decoder(*inputs)
            np.testing.assert_allclose(recognizer.searcher.decoder(*inputs), expected, atol=tolerance)
    if reference.searcher.stepper:
        np.testing.assert_allclose(*(stepped(one, tokens, memory) for one in (recognizer, reference)), atol=tolerance)
    text = recognizer.transcribe_features(speech)
    assert text or recognizer.search.method == "attention"  # a random decoder never ends, which its guard rejects


def test_long_audio_loses_no_frame_and_gives_the_text_of_pytorch(experiment, reference, speech):
    recognizer, features = Bundle(experiment.folder / "onnx", "float").recognizer(1), np.tile(speech, (3, 1))
    lengths = [len(piece.memory) for piece in recognizer.pieces(features)]
    assert len(lengths) > 1
    assert sum(lengths) == encoder_frames(len(features), reference.subsampling)
    assert recognizer.transcribe_features(features) == reference.transcribe_features(features)
    assert recognizer.transcribe_features(speech[50 : 49 + receptive_field(reference.subsampling)]) == ""


def test_a_static_window_matches_pytorch_and_gathers_nothing(experiment, reference, speech, tmp_path):
    export_static_encoder(load_network(experiment), 200, tmp_path / "static.onnx")
    session = open_session(tmp_path / "static.onnx", 1)
    encode = static_encoder(
        lambda inputs: session.run(None, dict(zip(("features", "valid"), inputs, strict=True))),
        200,
        reference.subsampling,
    )
    np.testing.assert_allclose(encode(speech[:123])[1], reference.encoder(speech[:123])[1], atol=1e-3)
    assert not {"GatherElements", "GatherND"} & {
        node.op_type for node in onnx.load(tmp_path / "static.onnx").graph.node
    }


def test_cached_steps_give_what_the_whole_decoder_does():
    torch.manual_seed(0)
    model = TrainConfig(model=TOY_MODEL | {"decoder_layers": 3}).model
    network, tokens = Network(model, 80, 30).eval().requires_grad_(False), torch.randint(30, (4, 9))
    memory = torch.randn(1, 12, 16)
    projected = MemoryGraph(network)(memory)
    past = [one[:, :, :0].expand(4, -1, -1, -1) for one in projected]
    for place, expected in enumerate(network.decoder(tokens, memory).log_softmax(dim=-1).unbind(1)):
        log_probs, *past = StepGraph(network)(tokens[:, place : place + 1], *projected, *past)
        torch.testing.assert_close(log_probs, expected)


def test_each_method_gives_the_list_of_pytorch_or_is_refused(experiment, variant, reference, speech):
    bundle, piece = Bundle(experiment.folder / "onnx", "float"), next(reference.pieces(speech))
    allowed = {0: ["attention"], 0.3: list(METHODS), 1: ["greedy", "ctc"]}[variant[1]]
    for name, plain in METHODS.items():
        search = plain.model_copy(update={"lm_weight": 0.2, "hotword_weight": 1, "neural_lm_weight": 0.3})
        tuned = bundle.tuned._replace(search=search)
        if name in allowed:
            ours = bundle.recognizer(1, tuned=tuned).searcher.nbests(piece, [search])[0]
            theirs = reference.searcher.nbests(piece, [search])[0]
            assert [one.tokens for one in ours] == [one.tokens for one in theirs]
            assert [one.score for one in ours] == pytest.approx([one.score for one in theirs], abs=1e-2)
            continue
        for opener in (partial(bundle.recognizer, 1), partial(torch_recognizer, experiment)):
            with pytest.raises(UserError, match=r"cannot run this search: .* It has no (decoder|CTC head)"):
                opener(tuned=tuned)


def test_the_decoders_weights_are_stored_once_in_a_file_that_stands_alone(experiment):
    for files in Bundle(experiment.folder / "onnx").manifest.networks.values():
        for name in files.names()[1:]:
            graph = onnx.load(experiment.folder / "onnx" / name, load_external_data=False).graph
            borrowed = {bool(tensor.external_data) for tensor in graph.initializer if len(tensor.dims) == 2}
            assert borrowed == {name != files.decoder}


def test_a_bundle_of_format_1_gives_the_same_text(experiment, variant, speech, tmp_path):
    def to_format_1(manifest):
        manifest["format_version"] = 1
        del manifest["hotwords"], manifest["neural_lm"]
        for files in manifest["networks"].values():
            del files["decoder_memory"], files["decoder_step"]

    old, new = (
        Bundle(one, "float") for one in (edited_copy(experiment, tmp_path, to_format_1), experiment.folder / "onnx")
    )
    texts = [bundle.recognizer(1, tuned=old.tuned).transcribe_features(speech) for bundle in (old, new)]
    assert texts[0] == texts[1]
    if 0 < variant[1] < 1:
        with pytest.raises(UserError, match=r"earlier release.*Export it again"):
            old.recognizer(tuned=Tuned(METHODS["joint"]))


@pytest.mark.parametrize(("file", "name"), [("lm", "LM"), ("neural_lm", "neural LM")])
def test_a_weight_without_its_file_is_refused(experiment, file, name):
    bundle = Bundle(experiment.folder / "onnx")
    search = bundle.tuned.search.model_copy(update={f"{file}_weight": 0.5})
    with pytest.raises(UserError, match=f"It has no {name}. Name one"):
        bundle.recognizer(tuned=bundle.tuned._replace(search=search, **{file: None}))


def test_gzipped_hotwords_reach_a_bundle_as_plain_text(tmp_path):
    (source := tmp_path / "names.txt.gz").write_bytes(gzip.compress("# names\r\n我们\r\n".encode("utf-16")))
    copy_search_files(Tuned(SearchConfig(), hotwords=source), tmp_path)
    assert (tmp_path / "hotwords.txt").read_bytes() == "我们\n".encode()
