"""The training loop's checkpoints, the optimizer's precision, and the learning-rate schedule."""

from random import Random

import pytest

pytest.importorskip("torch")

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from shared.errors import UserError
from skypicket.lab.datasets.augmentation import SimilarityTransform
from skypicket.lab.datasets.detector_samples import HardNegativeBuffer
from skypicket.lab.training.config import TrainingConfig
from skypicket.lab.training.loop import load_batches, train_network
from skypicket.lab.training.optimizer import CombinedOptimizer, TrainingSchedule


class FakeTask:
    def __init__(self, interrupt_at_step=None):
        torch.manual_seed(0)
        self.network = torch.nn.Conv2d(16, 16, 3)
        self.interrupt_at_step = interrupt_at_step
        self.completed_steps = []

    def generate_batch(self, step, batch_size, progress):
        return step, np.random.default_rng(step).standard_normal((batch_size, 16, 5, 5))

    def compute_losses(self, batch):
        step, inputs = batch
        if step == self.interrupt_at_step:
            raise KeyboardInterrupt
        self.completed_steps.append(step)
        return {"error": (self.network(torch.as_tensor(inputs).to(self.network.weight)) - 1).square().mean()}


@pytest.mark.parametrize("optimizer_name", ["muon", "adamw", "sgd"])
def test_resumed_run_matches_uninterrupted_run(optimizer_name, tmp_path, monkeypatch):
    monkeypatch.setattr("skypicket.lab.training.loop.CHECKPOINT_INTERVAL_SECONDS", -1)
    schedule = TrainingSchedule(40, 4, 0.01, optimizer_name)
    uninterrupted_task = FakeTask()
    resumed_task = FakeTask()
    history = train_network(uninterrupted_task, schedule, tmp_path / "uninterrupted.pt", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        train_network(FakeTask(interrupt_at_step=6), schedule, tmp_path / "interrupted.pt", lambda *_: None)
    assert train_network(resumed_task, schedule, tmp_path / "interrupted.pt", lambda *_: None) == history
    assert resumed_task.completed_steps == [6, 7, 8, 9, 10]
    assert torch.equal(resumed_task.network.weight, uninterrupted_task.network.weight)


@pytest.mark.parametrize(("is_native", "expected_dtype"), [(False, torch.float32), (True, torch.bfloat16)])
def test_muon_uses_bfloat16_only_with_native_support(is_native, expected_dtype, monkeypatch):
    matrix_product_dtypes = set()

    class DtypeRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm):
                matrix_product_dtypes.add(args[0].dtype)
            return func(*args, **kwargs or {})

    monkeypatch.setattr("skypicket.lab.training.optimizer.has_native_bfloat16", lambda device: is_native)
    task = FakeTask()
    task.network.to(memory_format=torch.channels_last)
    optimizer = CombinedOptimizer(task.network, TrainingSchedule(4, 4, 0.01))
    task.compute_losses(task.generate_batch(1, 4, 1.0))["error"].backward()
    with DtypeRecorder():
        optimizer.step(0.01)
    assert matrix_product_dtypes == {expected_dtype}


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_loader_processes_give_same_history_as_one_process(tmp_path):
    schedule = TrainingSchedule(40, 4, 0.01)
    histories = [
        train_network(FakeTask(), schedule, tmp_path / f"{worker_count}.pt", lambda *_: None, worker_count)
        for worker_count in (0, 2)
    ]
    assert histories[0] == histories[1]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_loader_processes_see_hard_negatives_added_after_they_start():
    buffer, task = HardNegativeBuffer(), FakeTask()
    task.generate_batch = lambda *_: buffer.sample_view(Random(0))[0] if len(buffer) else None
    batches = iter(load_batches(task, TrainingSchedule(40, 4, 0.01), range(1, 11), worker_count=1))
    assert next(batches) is None
    buffer.add_view(7, SimilarityTransform(np.array([3.0, 4.0]), scale=1))
    assert list(batches)[-1] == 7


def test_corrupt_checkpoint_raises_error_and_is_not_overwritten(tmp_path):
    (tmp_path / "net.pt").write_bytes(b"PK\x03\x04")
    with pytest.raises(UserError, match=r"net\.pt is corrupt"):
        train_network(FakeTask(), TrainingSchedule(4, 4, 0.01), tmp_path / "net.pt", lambda *_: None)
    assert (tmp_path / "net.pt").read_bytes() == b"PK\x03\x04"


def test_paper_preset_counts_epochs_and_decays_to_final_learning_rate():
    schedule = (
        TrainingConfig(network="fast-yolov4", preset="paper")
        .resolve_preset(image_count=2662)
        .detector_schedule
    )
    assert (schedule.sample_count, schedule.batch_size) == (200 * 2662, 16)
    assert [schedule.get_learning_rate(progress) for progress in (0.03, 1)] == pytest.approx(
        [0.01, 0.0001], rel=0.01
    )
