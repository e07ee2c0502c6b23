"""Makes a candidate model from replayed videos, and compares model files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.progress import Progress

from edge_node.detection.model_file import ModelBundle
from shared.comparisons import ModelComparison, read_comparisons
from shared.errors import UserError
from shared.models import compute_model_hash
from skypicket.lab.learning.comparison import build_comparison
from skypicket.lab.learning.exemplars import fit_memory
from skypicket.lab.learning.replay import ReplayResult, replay_video
from skypicket.lab.learning.videos import ReplayVideo
from skypicket.lab.model_editing import (
    expose_embeddings,
    is_same_model,
    replace_comparisons,
    replace_decision_model,
)
from skypicket.lab.processes import map_in_processes


@dataclass(frozen=True)
class Replayer:
    """Replays `videos` in `worker_count` processes. `skipped_count` recordings of the site were left out."""

    videos: Sequence[ReplayVideo]
    skipped_count: int
    worker_count: int
    progress: Progress

    def replay_videos(self, models: ModelBundle, description: str) -> list[ReplayResult]:
        results = map_in_processes(partial(replay_video, models), self.videos, self.worker_count)
        return list(self.progress.track(results, len(self.videos), description=description))

    def compare_models(
        self, baseline_path: Path, candidate_content: bytes, old_results: list[ReplayResult] | None = None
    ) -> ModelComparison:
        """Replay the model file `candidate_content`, and the baseline unless `old_results` has its results.

        Raise UserError if both are the same model, because that comparison could show no regression.
        """
        baseline = load_models(baseline_path)
        if is_same_model(baseline_path.read_bytes(), candidate_content):
            raise UserError(
                f"the new model is identical to the old model {baseline_path}: specify another --model"
            )
        old_results = old_results or self.replay_videos(baseline, "Replaying the old model")
        new_results = self.replay_videos(_load_content(candidate_content), "Replaying the new model")
        pairs = list(zip(self.videos, old_results, new_results, strict=True))
        return build_comparison(pairs, compute_model_hash(baseline_path), self.skipped_count)


def learn_candidate(
    start_path: Path, baseline_path: Path, replayer: Replayer, site_comparisons: Sequence[ModelComparison]
) -> tuple[bytes, ModelComparison]:
    """Return the model file `start_path` with the false alarms of the videos, and its comparison.

    The comparison is with `baseline_path`. The file contains it, so it applies wherever the file is uploaded.
    The candidate inherits `site_comparisons`, which are of `start_path`, like the comparisons in that file.
    Raise UserError if a model is unusable or there is nothing to learn.
    """
    load_models(start_path)  # It gives the error for an unusable file.
    start_content = start_path.read_bytes()
    content = expose_embeddings(start_content)
    models = _load_content(content)
    results = replayer.replay_videos(models, "Recording tracks")
    memory = fit_memory(models.decision_model, list(zip(replayer.videos, results, strict=True)))
    if memory == models.decision_model.memory:
        raise UserError(
            "there is nothing to learn: no video has a false alarm that is new to the model and differs from "
            "the drones"
        )
    content = replace_decision_model(content, models.decision_model.model_copy(update={"memory": memory}))
    # The added output changes no decision, so `results` are also those of the file `start_path`.
    old_results = results if start_content == baseline_path.read_bytes() else None
    comparison = replayer.compare_models(baseline_path, content, old_results)
    comparison = comparison.model_copy(update={"is_in_sample": True})
    inherited_comparisons = {
        item.id: item.model_copy(update={"is_inherited": True})
        for item in [*read_comparisons(content), *site_comparisons]
    }
    return replace_comparisons(content, [*inherited_comparisons.values(), comparison]), comparison


def load_models(path: Path) -> ModelBundle:
    return ModelBundle.from_file(path, accelerator="cpu")  # An accelerator's context does not survive a fork.


def _load_content(content: bytes) -> ModelBundle:
    with TemporaryDirectory() as directory:
        path = Path(directory, "candidate.onnx")
        path.write_bytes(content)
        return load_models(path)
