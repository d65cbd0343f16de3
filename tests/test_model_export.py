"""Toy models with each option, through tuning, export and their bundles. The weights are random."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch

from conformer_asr.base.config import DecodeConfig, ExportConfig, FbankConfig, SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment, ModelCard
from conformer_asr.base.frames import encoder_frames, receptive_field
from conformer_asr.base.outputs import write_json
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.data.audio import read_audio
from conformer_asr.data.tables import write_table
from conformer_asr.decode.torch_model import load_network, torch_recognizer
from conformer_asr.decode.tuning import tune_share, write_tuning
from conformer_asr.export.graphs import export_static_encoder
from conformer_asr.export.onnx_bundle import export_onnx_bundle
from conformer_asr.model.network import Network
from conformer_asr.runtime.bundle import Bundle, open_session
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
        "attention beam 3, .*bonus 4",
    ),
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
    network = Network(model, 80, len(Vocabulary.load(experiment.lang))).requires_grad_(False)
    for weight in network.parameters():
        weight += 0.05 * torch.randn_like(weight)  # so that no bias is 0 and no scale is 1
    network.encoder.frontend.mean += 12
    network.encoder.frontend.scale /= 5
    safetensors.torch.save_file(network.state_dict(), experiment.weights)
    write_json(experiment.card, ModelCard(model=model, fbank=FbankConfig(), max_frames=200).as_dict())

    lm = STORED / "bundle/lm.arpa"
    grid = DecodeConfig(beam=3, lm_weights=[0.2], length_bonuses=[4], attention_weights=[0.5])
    threads = torch.get_num_threads()
    share = tune_share(torch_recognizer(experiment, SearchConfig(), lm), grid, model, data, 1, 1)
    write_tuning([share], grid, experiment, lm)
    export_onnx_bundle(experiment, data, ExportConfig(), folder / "onnx")
    yield experiment
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def reference(experiment):
    return torch_recognizer(experiment, *experiment.load_search())


@pytest.fixture
def speech(reference):
    return reference.fbank.of_audio(read_audio(str(UTTERANCES[0][1])))


def test_the_bundle_has_what_the_model_has(experiment, variant):
    settings, ctc_weight, search = variant
    manifest = Bundle(experiment.folder / "onnx").manifest
    assert manifest.output_frame_shift_ms == 10 * settings["subsampling"]
    assert re.fullmatch(search, manifest.search.describe())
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
    for shape in ((1, 2), (4, 9)) if reference.decoder else ():
        inputs = np.random.default_rng(0).integers(2, 40, shape), memory[None]
        np.testing.assert_allclose(recognizer.decoder(*inputs), reference.decoder(*inputs), atol=tolerance)
    assert recognizer.transcribe_features(speech)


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


def test_a_search_that_the_model_cannot_run_is_refused(experiment, tmp_path):
    copy = shutil.copytree(experiment.folder / "onnx", tmp_path / "bundle")
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["search"]["method"] = "ctc" if "method" in manifest["search"] else "attention"
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="lacks a head that its search needs"):
        Bundle(copy).recognizer()
