"""Muon on the hidden weight matrices and AdamW on the rest, or Adam(W) on everything."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from conformer_asr.base.train_config import OptimizerConfig
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.loss_scale import LossScale

# Newton-Schulz: each step maps a singular value s to a s + b s^3 + c s^5, which drives it to about 1.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_STEPS = 5
_ADAM_UPDATE_SIZE = 0.2  # Muon's updates are scaled to this RMS, so that one learning rate serves both


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings the singular values of (count, rows, columns) matrices near 1.

    The iteration runs on the small Gram matrix, and the wide one is multiplied only once, at the end.
    """
    tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if tall else matrices
    gram = wide @ wide.mT
    squared_norm = gram.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-20
    gram /= squared_norm
    transform = None
    for step in range(1, _STEPS + 1):
        factor = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        factor.diagonal(dim1=1, dim2=2).add_(_A)
        transform = factor * squared_norm.rsqrt() if transform is None else factor @ transform
        if step < _STEPS:
            gram = factor @ gram @ factor
    assert transform is not None
    return matrices @ transform.mT if tall else transform @ matrices


class Optimizer:
    def __init__(self, objective: JointLoss, config: OptimizerConfig, *, scale_loss: bool = False) -> None:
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
        self._groups = list(by_shape.values())
        self._momenta = [torch.zeros_like(torch.stack(group)) for group in self._groups]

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
        for group, momentum in zip(self._groups, self._momenta, strict=True):
            gradients = torch.stack([weight.grad for weight in group if weight.grad is not None])
            momentum.lerp_(gradients, 1 - self._config.momentum)
            updates = orthogonalise(gradients.lerp_(momentum, self._config.momentum))
            size = learning_rate * _ADAM_UPDATE_SIZE * max(momentum.shape[1:]) ** 0.5
            for weight, update in zip(group, updates, strict=True):
                weight.mul_(1 - learning_rate * self._config.weight_decay).sub_(update, alpha=size)

    def state_tensors(self) -> dict[str, Tensor]:
        tensors = {f"muon.{index}": momentum for index, momentum in enumerate(self._momenta)}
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
                self._momenta[int(index)].copy_(tensor)
            elif kind == "scale":
                self.loss_scale.value, self.loss_scale.good_steps = float(tensor[0]), int(tensor[1])
            else:
                adam_state[int(index)][name[0]] = tensor
        self._adam.load_state_dict({**self._adam.state_dict(), "state": adam_state})
