"""Learning-rate schedules and optimizers."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

WARM_UP_FRACTION = 0.03
DECAY_FRACTION = 0.6
SGD_WEIGHT_DECAY = 5e-4


@dataclass(frozen=True)
class TrainingSchedule:
    """The length, batch size, optimizer and learning rate of one network's training."""

    sample_count: int
    batch_size: int
    learning_rate: float
    optimizer_name: Literal["muon", "adamw", "sgd"] = "muon"
    momentum: float = 0.9  # SGD only
    final_learning_rate: float | None = None  # selects cosine decay; None is constant, then linear decay
    freeze_batch_norm: bool = False  # keeps the running statistics fixed

    @property
    def step_count(self) -> int:
        return -(-self.sample_count // self.batch_size)

    def get_learning_rate(self, progress: float) -> float:
        """Return the learning rate at `progress` (0 to 1), including the linear warm-up."""
        if self.final_learning_rate is None:
            return self.learning_rate * min(
                progress / WARM_UP_FRACTION, 1.0, (1.02 - progress) / DECAY_FRACTION
            )
        decayed_rate = (
            self.final_learning_rate
            + (self.learning_rate - self.final_learning_rate) * math.cos(progress * math.pi / 2) ** 2
        )
        return min(progress / WARM_UP_FRACTION, 1.0) * decayed_rate


def has_native_bfloat16(device: torch.device) -> bool:
    """Return True if `device` computes bfloat16 in hardware. Emulation is many times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class CombinedOptimizer:
    """The optimizer that `schedule` names. Muon updates only dense hidden convolutions, and AdamW the rest.

    `network` must be in channels-last memory format.
    """

    def __init__(self, network: nn.Module, schedule: TrainingSchedule) -> None:
        self._kernels = [
            module.weight
            for module in network.modules()
            if schedule.optimizer_name == "muon"
            and isinstance(module, nn.Conv2d)
            and min(module.weight.shape[:2]) >= 16
        ]
        self._matrices = [self._view_as_matrix(kernel.data) for kernel in self._kernels]
        other_parameters = [
            parameter
            for parameter in network.parameters()
            if all(parameter is not kernel for kernel in self._kernels)
        ]
        self._needs_float32 = any(not has_native_bfloat16(kernel.device) for kernel in self._kernels)
        self.optimizers: list[torch.optim.Optimizer] = []
        if self._matrices:
            self.optimizers.append(
                torch.optim.Muon(self._matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
            )
        if schedule.optimizer_name == "sgd":
            groups: list[dict[str, Any]] = [
                {
                    "params": [parameter for parameter in other_parameters if parameter.dim() > 1],
                    "weight_decay": SGD_WEIGHT_DECAY,
                },
                {"params": [parameter for parameter in other_parameters if parameter.dim() == 1]},
            ]
            self.optimizers.append(torch.optim.SGD(groups, momentum=schedule.momentum, nesterov=True))
        else:
            self.optimizers.append(torch.optim.AdamW(other_parameters, weight_decay=0.0, fused=True))

    @staticmethod
    def _view_as_matrix(kernel: Tensor) -> Tensor:
        # Muon accepts only 2-D parameters. A channels-last kernel can be viewed as one without a copy.
        return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)

    def step(self, learning_rate: float) -> None:
        """Update all parameters from their gradients at `learning_rate`."""
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = self._view_as_matrix(kernel.grad)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            with _Float32Mode() if self._needs_float32 else nullcontext():
                optimizer.step()


class _Float32Mode(TorchFunctionMode):
    """Replaces `dtype=torch.bfloat16` with float32 in every PyTorch call inside the context.

    `torch.optim.Muon` casts to bfloat16 for its Newton-Schulz iteration, and has no option to disable that.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("dtype") is torch.bfloat16:
            kwargs = {**kwargs, "dtype": torch.float32}
        return func(*args, **kwargs)
