import copy
import itertools

import pytest
import torch

from conformer_asr.base.errors import UserError
from conformer_asr.base.frames import encoder_frames, receptive_field
from conformer_asr.base.model_config import LossConfig, ModelConfig
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.model.attention import RelativeSelfAttention, RotaryPositions, distance_table
from conformer_asr.model.layers import Dropout, FeedForward, sinusoids
from conformer_asr.model.network import EncoderGraph, Network, NextTokenGraph, RescoringGraph
from conformer_asr.train.batches import Batch, pad_targets
from conformer_asr.train.loss import JointLoss
from support import ROOT, TOY_MODEL

CPU = torch.device("cpu")
LENGTHS = [93, 50, 15]
TOKENS = [[3, 4, 4, 5], [6], []]
VARIANTS = {
    "default": {},
    "distance bias": {"attention_decay": 1},
    "transformer-xl 2x": {"positions": "transformer_xl", "subsampling": 2, "attention_decay": 1},
    "separable 8x": {"subsampling": 8, "frontend": "separable", "convolution_norm": "layer", "feed_forward": "gated"},
    "no attention 8x": {"attention": False, "subsampling": 8},
    "no convolution": {"convolution": False},
}


def toy_network(bins=80, **settings):
    torch.manual_seed(0)
    return Network(ModelConfig(**{**TOY_MODEL, "dropout": 0, **settings}), bins, 9)


def toy_objective(pinyin_size=0, **loss):
    torch.manual_seed(0)
    config = TrainConfig(model={**TOY_MODEL, "dropout": 0}, loss=loss)
    return JointLoss(Network(config.model, 80, 9), config.loss, pinyin_size)


def toy_batch():
    return batch_of(torch.randn(3, 93, 80, generator=torch.Generator().manual_seed(0)), LENGTHS, TOKENS)


@pytest.fixture(params=VARIANTS)
def network(request):
    network = toy_network(**VARIANTS[request.param])
    EncoderGraph(network)(torch.randn(4, 60, 80) * 3 + 1, torch.tensor([60] * 4))  # moves BatchNorm's statistics
    return network.eval()


def batch_of(features, lengths, tokens):
    return Batch(features, torch.tensor(lengths), pad_targets(tokens, CPU), pad_targets(tokens, CPU))


def test_neighbours_and_padding_change_no_output(network):
    features = torch.randn(3, 120, 80) * 5
    together, _ = EncoderGraph(network)(features, torch.tensor(LENGTHS))
    for row, length in enumerate(LENGTHS):
        alone, _ = EncoderGraph(network)(features[row : row + 1, :length], torch.tensor([length]))
        assert alone.shape[1] == encoder_frames(length, network.encoder.config.subsampling)
        torch.testing.assert_close(together[row, : alone.shape[1]], alone[0], atol=1e-5, rtol=0)


def test_the_loss_of_a_batch_is_the_sum_over_its_utterances(network):
    objective = JointLoss(network, LossConfig()).eval()
    features = torch.randn(3, 93, 80)
    alone = [
        objective(batch_of(features[row : row + 1, :length], [length], [TOKENS[row]])).total
        for row, length in enumerate(LENGTHS)
    ]
    torch.testing.assert_close(objective(batch_of(features, LENGTHS, TOKENS)).total, sum(alone))


def test_padding_changes_no_gradient_in_training(network):
    objective = JointLoss(network, LossConfig(), pinyin_size=8).train()
    features = torch.randn(3, 140, 80)
    other_padding = features[:, :93].clone()
    other_padding[1, 50:] = other_padding[2, 15:] = 9
    gradients = [
        torch.autograd.grad(objective(batch_of(padded, LENGTHS, TOKENS)).total, list(objective.parameters()))
        for padded in (features, other_padding)
    ]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)


def test_folding_batch_norm_changes_nothing(network):
    inputs = torch.randn(1, 80, 80), torch.tensor([80])
    before = EncoderGraph(network)(*inputs)
    network.fold_batch_norm()
    assert not any(isinstance(module, torch.nn.BatchNorm1d) for module in network.modules())
    torch.testing.assert_close(EncoderGraph(network)(*inputs), before)


def test_the_decoder_sees_neither_the_future_nor_other_hypotheses(network):
    memory, tokens = torch.randn(1, 12, 16), torch.tensor([[2, 3, 4, 5, 2], [2, 6, 7, 2, 2]])
    together = RescoringGraph(network)(tokens, memory)
    torch.testing.assert_close(RescoringGraph(network)(tokens[1:, :3], memory), together[1:, :2])


def test_both_decoder_graphs_give_the_same_probabilities():
    network, memory, tokens = toy_network().eval(), torch.randn(1, 12, 16), torch.tensor([[2, 3, 4], [2, 6, 7]])
    following = NextTokenGraph(network)(tokens[:, :2], memory)
    torch.testing.assert_close(following[[0, 1], [4, 7]], RescoringGraph(network)(tokens, memory)[:, -1])


@pytest.mark.parametrize("frames", [1, 2, 5])
def test_transformer_xl_attention_follows_its_formula(frames):
    attention = RelativeSelfAttention(ModelConfig(**TOY_MODEL)).eval()
    u, v = (torch.nn.init.normal_(bias).view(2, 8) for bias in (attention.content_bias, attention.position_bias))
    x = torch.randn(1, frames, 16)
    query, key, value = (part[0] for part in attention.project(x))
    scores = torch.zeros(2, frames, frames)
    for i, j in itertools.product(range(frames), repeat=2):
        distance = attention.position(sinusoids(torch.tensor([i - j]), 16)).view(2, 8)
        scores[:, i, j] = ((query[:, i] + u) * key[:, j] + (query[:, i] + v) * distance).sum(dim=1) / 8**0.5
    expected = attention.output((scores.softmax(dim=-1) @ value).transpose(0, 1).flatten(1))
    torch.testing.assert_close(attention(x, torch.zeros(1), distance_table(frames, 16, CPU))[0], expected)


@pytest.mark.parametrize(
    ("subsampling", "frontend", "bins"), list(itertools.product((2, 4, 8), ("plain", "separable"), (7, 13, 80)))
)
def test_an_encoder_frame_sees_its_receptive_field(subsampling, frontend, bins):
    network = toy_network(bins, subsampling=subsampling, frontend=frontend, frontend_channels=32)
    features = torch.randn(4, 61, bins, requires_grad=True)
    frames = network.encoder.frontend(features)
    assert frames.shape[1] == encoder_frames(61, subsampling)
    frames[:, 2, 0].sum().backward()
    seen = features.grad.abs().sum(dim=(0, 2)).nonzero()[:, 0].tolist()
    assert seen == list(range(2 * subsampling, 2 * subsampling + receptive_field(subsampling)))


def test_a_separable_halving_has_far_fewer_weights():
    frontends = [toy_network(frontend=kind, frontend_channels=64).encoder.frontend for kind in ("plain", "separable")]
    counts = [sum(weight.numel() for weight in frontend.second.parameters()) for frontend in frontends]
    assert counts == [64 * (9 * 64 + 1), 64 * (9 + 1) + 64 * (64 + 1)]


@pytest.mark.parametrize("kernel_size", [3, 7])
def test_without_attention_the_kernel_bounds_what_a_frame_sees(kernel_size):
    encoder = toy_network(attention=False, kernel_size=kernel_size).eval().encoder
    features = torch.randn(1, 123, 80, requires_grad=True)
    encoder(features, torch.ones(1, 30, 1))[0][0, 0, 0].backward()
    assert features.grad[0].abs().sum(dim=1).nonzero().max() == 4 * (kernel_size - 1) + 6  # through two blocks


def test_without_convolution_a_kernel_changes_nothing():
    inputs = torch.randn(1, 60, 80), torch.tensor([60])
    for convolution in (False, True):
        first, second = (
            EncoderGraph(toy_network(convolution=convolution, kernel_size=size))(*inputs)[0] for size in (3, 7)
        )
        assert torch.equal(first, second) != convolution


@pytest.mark.parametrize("norm", ["batch", "layer"])
def test_only_batch_norm_lets_a_neighbour_change_training(norm):
    graph, features = EncoderGraph(toy_network(convolution_norm=norm)).train(), torch.randn(2, 60, 80)
    together, alone = (graph(features[:count], torch.tensor([60] * count))[0][0] for count in (2, 1))
    assert torch.allclose(together, alone, atol=1e-5) == (norm == "layer")


def test_the_gated_feed_forward_is_swiglu_times_its_scale():
    layer, x = FeedForward(ModelConfig(**TOY_MODEL, feed_forward="gated")).eval(), torch.randn(5, 16)
    gate, value = layer.expand(layer.norm(x)).chunk(2, dim=1)
    torch.nn.init.normal_(layer.scale)
    torch.testing.assert_close(layer(x), layer.contract(gate * gate.sigmoid() * value) * layer.scale)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("norm", ["batch", "layer"])
def test_normalisation_statistics_stay_in_fp32(dtype, norm):
    network = toy_network(convolution_norm=norm, positions="transformer_xl", feed_forward="gated")
    checked = []

    def off_centre(_module, inputs):
        # Half precision would round the mean of these by a good part of their spread, or overflow their squares.
        return (3000 + 30 * torch.randn(inputs[0].shape)).to(inputs[0].dtype)

    def compare(module, inputs, output):
        x, axis = inputs[0].double(), 0 if isinstance(module, torch.nn.BatchNorm1d) else -1
        exact = (x - x.mean(axis, keepdim=True)) / x.std(axis, keepdim=True, correction=0)
        torch.testing.assert_close(output.double(), exact, atol=1e-4, rtol=torch.finfo(dtype).eps)
        if axis == 0:
            torch.testing.assert_close(module.running_mean, 0.1 * x.mean(0).float())
        checked.append(module)

    norms = [module for module in network.modules() if isinstance(module, torch.nn.LayerNorm | torch.nn.BatchNorm1d)]
    for module in norms:
        module.register_forward_pre_hook(off_centre)
        module.register_forward_hook(compare)
    with torch.autocast("cpu", dtype), torch.no_grad():
        loss = JointLoss(network, LossConfig())(toy_batch()).total
    assert set(checked) == set(norms)
    assert loss.dtype == torch.float32
    assert loss.isfinite()


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("positions", ["rope", "transformer_xl"])
def test_checkpointing_saves_memory_and_changes_nothing(positions, bf16):
    def train(checkpointing):
        network = toy_network(dropout=0.2, positions=positions, encoder_layers=4)
        network.encoder.checkpointing = checkpointing
        saved = []
        hooks = torch.autograd.graph.saved_tensors_hooks(
            lambda tensor: saved.append(tensor.numel()) or tensor, lambda x: x
        )
        with hooks, torch.autocast("cpu", enabled=bf16):
            loss = JointLoss(network, LossConfig())(toy_batch()).total
        loss.backward()
        return sum(saved), [[weight.grad for weight in network.parameters()], list(network.buffers()), torch.rand(3)]

    (plain_size, plain), (size, checkpointed) = train(False), train(True)
    torch.testing.assert_close(checkpointed, plain, atol=0, rtol=0)
    assert size < plain_size / 2


def test_every_parameter_gets_a_gradient(network):
    JointLoss(network, LossConfig()).train()(toy_batch()).total.backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize(("weight", "parts"), [(0, {"encoder", "decoder"}), (1, {"encoder", "ctc"})])
def test_only_the_heads_that_the_loss_trains_are_built(weight, parts):
    objective = toy_objective(pinyin_size=8, ctc_weight=weight)
    assert {name for name, _ in objective.network.named_children()} == parts
    objective(toy_batch()).total.backward()
    assert all(parameter.grad is not None for parameter in objective.parameters())


@pytest.mark.parametrize("weight", [0, 0.3, 1])
def test_the_ctc_weight_mixes_the_losses(weight):
    losses = toy_objective(ctc_weight=weight).eval()(toy_batch())
    torch.testing.assert_close(losses.total, weight * losses.ctc + (1 - weight) * losses.attention)
    assert (losses.ctc > 0, losses.attention > 0) == (weight > 0, weight < 1)


def test_the_intermediate_weight_adds_the_loss_of_the_middle_block():
    objective = toy_objective(ctc_weight=1, intermediate_weight=0.25)
    lower_half = copy.deepcopy(objective)
    del lower_half.network.encoder.blocks[1:]
    losses = objective(toy_batch())
    torch.testing.assert_close(losses.total, 0.75 * losses.ctc + 0.25 * lower_half(toy_batch()).ctc)


def test_label_smoothing_charges_for_certainty():
    losses = []
    for smoothing in (0, 0.1):
        objective = toy_objective(label_smoothing=smoothing)
        objective.network.decoder.output.bias.data[2] = 100  # sure that each sentence ends at once, as these do
        losses.append(objective(batch_of(torch.randn(1, 50, 80), [50], [[]])).attention.item())
    assert losses == pytest.approx([0, 0.1 * 100 * 8 / 9], abs=0.2)


@pytest.mark.parametrize(("weight", "errors"), [(0.5, 3 + 1 + 1), (0, 3 + 2 + 1)])
def test_dev_errors_come_from_a_trained_head(weight, errors):
    """Every head says token 4: once for CTC, and at each of the decoder's steps, the end's included."""
    objective = toy_objective(ctc_weight=weight).eval()
    for layer in objective.output_layers():
        layer.bias.data[4] = 100
    assert objective(toy_batch()).errors == errors
    assert ("teacher-forced" in objective.error_name) == (weight == 0)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"loss": {"ctc_weight": 1}, "model": {"decoder_layers": 6}}, (1, 0, True)),
        ({"model": {"decoder_layers": 0}}, (1, 0, True)),
        ({"loss": {"ctc_weight": 0}}, (0, 2, False)),
        ({"model": {"ctc_head": False}}, (0, 2, False)),
    ],
)
def test_the_heads_and_the_weight_follow_each_other(settings, expected):
    config = TrainConfig.parse(settings, "train.yaml")
    assert (config.loss.ctc_weight, config.model.decoder_layers, config.model.ctc_head) == expected
    assert TrainConfig.parse(config.as_dict(), "train.yaml").as_dict() == config.as_dict()


@pytest.mark.parametrize(
    ("model", "loss", "message"),
    [
        ({"decoder_layers": 0}, {"ctc_weight": 0.3}, "decoder_layers 0 needs loss.ctc_weight 1"),
        ({"ctc_head": False}, {"ctc_weight": 1}, "ctc_head false needs loss.ctc_weight 0"),
        ({"ctc_head": False, "decoder_layers": 0}, {}, "decoder_layers must be at least 1"),
        ({"attention": False, "convolution": False}, {}, "cannot both be false"),
        ({"subsampling": 6}, {}, "model.subsampling: Input should be 2, 4 or 8"),
    ],
)
def test_impossible_models_are_refused(model, loss, message):
    with pytest.raises(UserError, match=f"^train.yaml: .*{message}"):
        TrainConfig.parse({"model": model, "loss": loss}, "train.yaml")


def test_the_manual_gives_the_size_of_each_preset():
    rows = [line.split("|") for line in (ROOT / "docs/model.md").read_text().splitlines() if line.startswith("| `")]
    stated = {row[1].strip(" `"): row[3].strip() for row in rows}
    for path in ROOT.glob("conf/train/*"):
        with torch.device("meta"):
            network = Network(TrainConfig.load(path).model, 80, 5000)
        assert stated[path.stem] == f"{sum(weight.numel() for weight in network.parameters()) / 1e6:.1f}M"


def test_rotary_scores_depend_only_on_distance():
    rotate = RotaryPositions(20, 8, CPU)
    scores = (rotate(torch.randn(8).expand(1, 1, 20, 8)) @ rotate(torch.randn(8).expand(1, 1, 20, 8)).mT)[0, 0]
    torch.testing.assert_close(scores[:10, :10], scores[10:, 10:], atol=1e-4, rtol=0)
    assert scores[0].std() > 0.01


def test_dropout_keeps_the_mean_and_varies():
    dropout, ones = Dropout(0.25), torch.ones(100, 1000)
    first = dropout(ones)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert not torch.equal(first, dropout(ones))
    assert torch.equal(dropout.eval()(ones), ones)
