"""Muon on the hidden weight matrices and AdamW on the rest, or Adam(W) on everything."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from conformer_asr.base.train_config import OptimizerConfig
from conformer_asr.model.neural_lm import NeuralLm
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.loss_scale import LossScale
from conformer_asr.train.muon import Muon


class Optimizer:
    def __init__(self, objective: JointLoss | NeuralLm, config: OptimizerConfig, *, scale_loss: bool = False) -> None:
        self.loss_scale = LossScale(scale_loss)
        self._config = config
        heads = objective.output_layers()
        hidden = [
            module.weight for module in objective.modules() if isinstance(module, nn.Linear) and module not in heads
        ]
        if config.name != "muon":
            hidden = []
        by_shape = defaultdict(list)
        for weight in hidden:
            by_shape[weight.shape].append(weight)
        self._muons = [Muon(weights, config) for weights in by_shape.values()]

        self._parameters = list(objective.parameters())
        hidden_ids = set(map(id, hidden))
        rest = [parameter for parameter in self._parameters if id(parameter) not in hidden_ids]
        adam_groups = [
            {"params": [parameter for parameter in rest if parameter.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [parameter for parameter in rest if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        adam = torch.optim.Adam if config.name == "adam" else torch.optim.AdamW
        self._adam = adam(adam_groups, betas=config.betas, fused=True)

    def room_for_state(self) -> list[Tensor]:
        """As much memory as Adam will take at its first step."""
        waiting = [one for group in self._adam.param_groups for one in group["params"] if one not in self._adam.state]
        return [torch.empty_like(parameter) for parameter in 2 * waiting]

    def unscale(self) -> None:
        if self.loss_scale.enabled and (gradients := self._gradients()):
            torch._foreach_div_(gradients, self.loss_scale.value)

    def gradient_norm(self) -> Tensor:
        return nn.utils.get_total_norm(self._gradients())

    def clip(self, gradient_norm: Tensor) -> None:
        nn.utils.clip_grads_with_norm_(self._parameters, self._config.clip_norm, gradient_norm)

    def _gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self._parameters if parameter.grad is not None]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for adam_group in self._adam.param_groups:
            adam_group["lr"] = learning_rate
        self._adam.step()
        for muon in self._muons:
            muon.step(learning_rate)

    def state_tensors(self) -> dict[str, Tensor]:
        tensors = {f"muon.{index}": muon.momentum for index, muon in enumerate(self._muons)}
        for index, state in self._adam.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": tensor for name, tensor in state.items()}
        if self.loss_scale.enabled:
            tensors["scale.0"] = torch.tensor([self.loss_scale.value, self.loss_scale.good_steps])
        return tensors

    def load_state_tensors(self, tensors: dict[str, Tensor]) -> None:
        adam_state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            kind, index, *name = key.split(".")
            if kind == "muon":
                self._muons[int(index)].momentum.copy_(tensor)
            elif kind == "scale":
                self.loss_scale.value, self.loss_scale.good_steps = float(tensor[0]), int(tensor[1])
            else:
                adam_state[int(index)][name[0]] = tensor
        self._adam.load_state_dict({**self._adam.state_dict(), "state": adam_state})
