"""A comparison of two models, without a replay."""

from shared.comparisons import ModelComparison, ReplayChange, ReplayTotals
from tests.support.fleet import OWN_MODEL_HASH
from tests.support.messages import START_TIME


def make_comparison(comparison_id, kind="drone_lost", *, new_seconds=None, old_drone_count=1, **fields):
    change = ReplayChange(
        kind=kind,
        source="site",
        video="<b>Gate</b>",
        label="drone",
        old_seconds=1,
        new_seconds=new_seconds,
        has_advisory=True,
    )
    totals = ReplayTotals(
        source="site",
        video_count=1,
        drone_count=1,
        old_drone_count=old_drone_count,
        new_drone_count=int(new_seconds is not None),
        old_false_alarm_count=0,
        new_false_alarm_count=0,
    )
    default_fields = {"created_at": START_TIME, "baseline_sha256": OWN_MODEL_HASH}
    return ModelComparison(id=comparison_id, totals=[totals], changes=[change], **default_fields | fields)
