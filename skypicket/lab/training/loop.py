"""The training loop: device, mixed precision, weight averaging and checkpoints."""

import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from shared.errors import UserError
from shared.files import replace_atomically
from skypicket.lab.training.optimizer import CombinedOptimizer, TrainingSchedule, has_native_bfloat16

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

CHECKPOINT_INTERVAL_SECONDS = 30

LossHistory = dict[str, list[float]]  # one value per step, for "samples" and for each loss


def enable_mixed_precision() -> torch.autocast:
    """Return a bfloat16 autocast context, enabled only with native support (nearly twice the speed)."""
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=has_native_bfloat16(DEVICE))


class TrainingTask(Protocol):
    """A network, with the source of its batches and its loss function."""

    @property
    def network(self) -> nn.Module: ...

    def compute_losses(self, step: int, batch_size: int, progress: float) -> dict[str, Tensor]:
        """Return the named losses on the batch for `step`, with `progress` from 0 to 1."""


def train_network(
    task: TrainingTask,
    schedule: TrainingSchedule,
    checkpoint_path: Path,
    on_step: Callable[[int, dict[str, float]], None],
) -> LossHistory:
    """Train `task.network`, resuming from `checkpoint_path` if it exists, and return the loss history.

    `on_step` receives the cumulative sample count and the losses after each step.
    """
    network = task.network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for layer in network.modules():
        if schedule.freeze_batch_norm and isinstance(layer, nn.BatchNorm2d):
            layer.eval()
    decay = 1 - 1 / max(1, min(500, schedule.step_count // 20))
    update_average = get_ema_multi_avg_fn(decay)  # type: ignore[no-untyped-call]
    averaged_network = AveragedModel(network, multi_avg_fn=update_average, use_buffers=True)
    optimizer = CombinedOptimizer(network, schedule)
    completed_step_count = 0
    history: LossHistory = {}
    if checkpoint_path.exists():
        checkpoint = _read_checkpoint(checkpoint_path)
        completed_step_count, history = checkpoint["step"], checkpoint.get("history", {})
        network.load_state_dict(checkpoint["network"])
        averaged_network.load_state_dict(checkpoint["average"])
        for component, optimizer_state in zip(optimizer.optimizers, checkpoint["optimiser"], strict=True):
            component.load_state_dict(optimizer_state)
    saved_at = time.monotonic()
    for step in range(completed_step_count + 1, schedule.step_count + 1):
        progress = step / schedule.step_count
        losses = task.compute_losses(step, schedule.batch_size, progress)
        network.zero_grad()
        torch.autograd.backward(list(losses.values()))
        nn.utils.clip_grad_norm_(network.parameters(), 10.0, error_if_nonfinite=True)
        optimizer.step(schedule.get_learning_rate(progress))
        averaged_network.update_parameters(network)
        loss_values = {name: loss.item() for name, loss in losses.items()}
        for name, value in {"samples": step * schedule.batch_size, **loss_values}.items():
            history.setdefault(name, []).append(value)
        on_step(step * schedule.batch_size, loss_values)
        if step == schedule.step_count or time.monotonic() - saved_at > CHECKPOINT_INTERVAL_SECONDS:
            checkpoint = {
                "step": step,
                "history": history,
                "network": network.state_dict(),
                "average": averaged_network.state_dict(),
                "optimiser": [component.state_dict() for component in optimizer.optimizers],
            }
            with replace_atomically(checkpoint_path) as partial_path:
                torch.save(checkpoint, partial_path)
            saved_at = time.monotonic()
    return history


def load_averaged_weights[Network: nn.Module](network: Network, checkpoint_path: Path) -> Network:
    """Load the checkpoint's exponential moving average into `network`, and return it in evaluation mode."""
    averaged_state = _read_checkpoint(checkpoint_path)["average"]
    try:
        network.load_state_dict(
            {
                name.removeprefix("module."): averaged_state[name]
                for name in averaged_state
                if name != "n_averaged"
            }
        )
    except RuntimeError as error:
        raise UserError(
            f"{checkpoint_path} does not match the network that recipe.json in its directory specifies"
        ) from error
    return network.eval()


def _read_checkpoint(checkpoint_path: Path) -> Any:
    try:
        return torch.load(checkpoint_path, map_location="cpu")
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(
            f"{checkpoint_path} is corrupt; delete it to restart that network's training"
        ) from error
