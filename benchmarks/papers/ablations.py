"""The ablation runs of docs/developer/papers.md. The runs in one table have the same sample count."""

from functools import partial

from skypicket.lab.training.config import TrainingConfig

NANO_SAMPLE_COUNT = 96_000
FAST_SAMPLE_COUNT = 32_000
SHIPPED_NANO_SAMPLE_COUNT = 256_000


make_detector_config = partial(TrainingConfig, namer_samples=0)
make_nano_config = partial(
    make_detector_config,
    network="yolox-nano",
    se=False,
    cbam=False,
    diou=False,
    detector_samples=NANO_SAMPLE_COUNT,
)
make_fast_config = partial(make_detector_config, network="fast-yolov4", detector_samples=FAST_SAMPLE_COUNT)


ABLATION_CONFIGS = {
    "nano-base": make_nano_config(),
    "nano-se": make_nano_config(se=True),
    "nano-cbam": make_nano_config(cbam=True),
    "nano-diou": make_nano_config(diou=True),
    "nano-all": make_nano_config(se=True, cbam=True, diou=True),
    "nano-base-seed-1": make_nano_config(seed=1),
    "picket-as-nano": make_detector_config(detector_samples=NANO_SAMPLE_COUNT),
    "fast-four-scales": make_fast_config(),
    "fast-three-scales": make_fast_config(fourth_scale=False),
    "picket-as-fast": make_detector_config(detector_samples=FAST_SAMPLE_COUNT),
    "nano-shipped": TrainingConfig(network="yolox-nano", detector_samples=SHIPPED_NANO_SAMPLE_COUNT),
}
