import pytest
import torch

from conformer_asr.base.frames import encoder_frames
from conformer_asr.base.model_config import LossConfig, ModelConfig
from conformer_asr.model.attention import RotaryPositions
from conformer_asr.model.layers import Dropout
from conformer_asr.model.network import EncoderGraph, Network, RescoringGraph
from conformer_asr.train.batches import Batch, pad_targets
from conformer_asr.train.loss import JointLoss
from support import TOY_MODEL

CPU = torch.device("cpu")
LENGTHS = [93, 50, 7]
TOKENS = [[3, 4, 4, 5], [6], []]


@pytest.fixture(params=[0, 1], ids=["plain attention", "distance bias"])
def network(request):
    torch.manual_seed(0)
    network = Network(ModelConfig(**TOY_MODEL, dropout=0, attention_decay=request.param), 80, 9)
    EncoderGraph(network)(torch.randn(4, 60, 80) * 3 + 1, torch.tensor([60] * 4))  # moves BatchNorm's statistics
    return network.eval()


def batch_of(features, lengths, tokens):
    return Batch(features, torch.tensor(lengths), pad_targets(tokens, CPU), pad_targets(tokens, CPU))


def test_neighbours_and_padding_change_no_output(network):
    features = torch.randn(3, 120, 80) * 5
    together, _ = EncoderGraph(network)(features, torch.tensor(LENGTHS))
    for row, length in enumerate(LENGTHS):
        alone, _ = EncoderGraph(network)(features[row : row + 1, :length], torch.tensor([length]))
        assert alone.shape[1] == encoder_frames(length)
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
    other_padding[1, 50:] = other_padding[2, 7:] = 9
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
