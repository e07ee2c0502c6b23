"""The result of replaying two models on the same videos, as a model file and the workstation store it."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from shared.messages import Count, Id, Label, Message, Reason, Sha256, Time

COMPARISONS_METADATA_KEY = "skypicket_comparisons"
ANCESTORS_METADATA_KEY = "skypicket_ancestors"
MAX_COMPARISONS_PER_FILE, MAX_ANCESTORS_PER_FILE = 100, 1000
MAX_DELAY_SECONDS = 2.0  # A longer delay of a drone's alarm is a regression.

ReplaySource = Literal["site", "footage", "simulated"]
ChangeKind = Literal[
    "drone_lost", "drone_delayed", "drone_gained", "false_alarm_gained", "false_alarm_removed"
]
Seconds = Annotated[float, Field(ge=0)]

# In the order of their importance.
CHANGE_TITLES: dict[ChangeKind, str] = {
    "drone_lost": "Drone lost",
    "drone_delayed": "Drone delayed",
    "false_alarm_gained": "False alarm gained",
    "drone_gained": "Drone gained",
    "false_alarm_removed": "False alarm removed",
}
SOURCE_TITLES: dict[ReplaySource, str] = {
    "site": "The site's recordings",
    "footage": "Labelled footage",
    "simulated": "Simulated flights",
}


class ReplayChange(Message):
    """A drone, or a video's false alarm, on which the two models differ."""

    kind: ChangeKind
    source: ReplaySource
    video: Reason
    alarm_id: Count | None = None
    label: Label = Field(description="What the object is")
    old_seconds: Seconds | None = Field(
        description="The time of the alarm in the video; null if there is none"
    )
    new_seconds: Seconds | None
    has_advisory: bool = Field(description="True if the new model raises an advisory for the object")

    @property
    def is_regression(self) -> bool:
        """True if a drone is lost, or is delayed by more than `MAX_DELAY_SECONDS`."""
        delay_seconds = round((self.new_seconds or 0) - (self.old_seconds or 0), 1)
        return self.kind == "drone_lost" or (
            self.kind == "drone_delayed" and delay_seconds > MAX_DELAY_SECONDS
        )


class ReplayTotals(Message):
    """What each model confirms in the videos of one source. A video has at most one false alarm."""

    source: ReplaySource
    video_count: Count
    drone_count: Count
    old_drone_count: Count
    new_drone_count: Count
    old_false_alarm_count: Count
    new_false_alarm_count: Count


class ModelComparison(Message):
    """A replay of an old model, the baseline, against a new one."""

    id: Id
    created_at: Time
    baseline_sha256: Sha256
    totals: list[ReplayTotals] = Field(max_length=len(SOURCE_TITLES))
    changes: list[ReplayChange] = Field(max_length=100_000)
    skipped_count: Count = Field(default=0, description="The site's recordings that were not replayed")
    is_in_sample: bool = Field(default=False, description="True if the new model learned from these videos")
    is_inherited: bool = Field(
        default=False, description="True if it is of a model that this one derives from"
    )

    @property
    def lost_drone_count(self) -> int:
        return sum(change.kind == "drone_lost" for change in self.changes)

    @property
    def regression_count(self) -> int:
        """The number of drones that are lost or too late. Any of them refuses the new model."""
        return sum(change.is_regression for change in self.changes)

    @property
    def old_drone_count(self) -> int:
        return sum(totals.old_drone_count for totals in self.totals)

    def describe_regressions(self) -> str:
        """Return a text such as "1 drone lost, 2 drones more than 2 s late", which is empty without any."""
        counts = {
            "lost": self.lost_drone_count,
            f"more than {MAX_DELAY_SECONDS:g} s late": self.regression_count - self.lost_drone_count,
        }
        return ", ".join(
            f"{count} drone{'s' * (count > 1)} {text}" for text, count in counts.items() if count
        )


COMPARISON_LIST = TypeAdapter(Annotated[list[ModelComparison], Field(max_length=MAX_COMPARISONS_PER_FILE)])
ANCESTOR_LIST = TypeAdapter(Annotated[list[Sha256], Field(max_length=MAX_ANCESTORS_PER_FILE)])


def read_comparisons(model_content: bytes) -> list[ModelComparison]:
    """Return the comparisons in the model file `model_content`. Raise ValueError if they are unreadable."""
    return COMPARISON_LIST.validate_json(_read_json_list(model_content, COMPARISONS_METADATA_KEY))


def read_ancestor_hashes(model_content: bytes) -> list[str]:
    """Return the hashes of the files that `model_content` derives from, oldest first. Raises ValueError."""
    return ANCESTOR_LIST.validate_json(_read_json_list(model_content, ANCESTORS_METADATA_KEY))


def _read_json_list(model_content: bytes, key: str) -> str:
    if key.encode() not in model_content:
        return "[]"
    import onnx  # It would slow every start.
    from google.protobuf.message import DecodeError

    try:
        entries = onnx.load_model_from_string(model_content).metadata_props
    except DecodeError as error:
        raise ValueError("it is not a complete ONNX file") from error
    return next((str(entry.value) for entry in entries if entry.key == key), "[]")
