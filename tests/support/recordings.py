"""Recording of frames to segments, and their conversion to clips, without a node."""

import math

from edge_node.recording.clip_selection import select_clip_source
from edge_node.recording.clips import make_clip
from edge_node.recording.recorder import Recorder, RecordingTarget
from edge_node.recording.segmenter import MaskState
from edge_node.recording.segments import list_segments

RECORDING_START = 1_800_000_000 - 7  # Shortly before a bucket ends.


def record_frames(directory, frames, get_mask_state=lambda frame: MaskState()):
    """Record `frames` from RECORDING_START, and return the segments."""
    faults = []
    recorder = Recorder(RecordingTarget(directory, "boot"), faults.append)
    for frame in frames:
        recorder.add_frame(frame, RECORDING_START + frame.time, get_mask_state(frame))
    recorder.close()
    assert not faults
    return list_segments(directory, RECORDING_START - 1, RECORDING_START + 1000)


def list_clip_sources(segments, start=0, end=1000, now=math.inf):
    """Return the sources of the range, which is in seconds from RECORDING_START."""
    sources, position = [], RECORDING_START + start
    while source := select_clip_source(segments, position, RECORDING_START + end, RECORDING_START + now):
        sources.append(source)
        position = source.segments[-1].end
    return sources


def make_clips(segments, zones=(), **range_options):
    return [make_clip(source, zones) for source in list_clip_sources(segments, **range_options)]
