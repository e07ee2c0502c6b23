"""Tests of tiling and of the ROI scheduler's coverage and budgets."""

import numpy as np
import pytest

from edge_node.capture.frame import Frame
from edge_node.detection.roi import RoiGrid
from edge_node.detection.roi_scheduler import (
    MOTION_PIXELS_PER_SECOND,
    TRACK_PIXELS_PER_SECOND,
    RoiScheduler,
    RoiTarget,
)
from edge_node.detection.scan import SMALL_CHANGE_SEARCH_COUNT

GRID = RoiGrid(1920, 1080, 32, (1, 2, 4, 8, 16, 32))
SCAN_PIXEL_COUNT = 2.7e6  # one full scan, including overlaps and downscaled tiles
CHROMA = np.full((540, 960), 128, np.uint8)
SKY = np.full((1080, 1920), 150, np.uint8)
FOLIAGE = np.random.default_rng(0).integers(100, 200, SKY.shape, np.uint8)


def schedule_passes(seconds, rate, get_luma=lambda index: FOLIAGE, targets=()):
    """Return the ROIs of each detection pass, at `rate` passes per second."""
    frames = [Frame(index, index / rate, get_luma(index), CHROMA, CHROMA) for index in range(seconds * rate)]
    scheduler = RoiScheduler(GRID, frames[0])
    return [scheduler.schedule_rois(frame, list(targets), 1 / rate) for frame in frames]


def is_frame_covered(grid, rois):
    mask = np.zeros((grid.height, grid.width), bool)
    for roi in rois:
        mask[roi.top : roi.bottom, roi.left : roi.right] = True
    return mask.all()


def count_pixels(passes):
    return sum(roi.pixel_count for pass_rois in passes for roi in pass_rois)


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_any_frame_size_at_every_scale(seed):
    grid = RoiGrid(*np.random.default_rng(seed).integers(1, 2500, 2).tolist(), 32, GRID.model_scales)
    for factor in grid.downscale_factors:
        tiles = grid.make_tiles([factor], 352, 32)
        assert is_frame_covered(grid, tiles)
        assert all(
            tile.width % 32 == tile.height % 32 == tile.left % 2 == tile.top % 2 == 0 for tile in tiles
        )


@pytest.mark.parametrize("rate", [2, 10, 30])
def test_scan_cost_and_coverage_are_independent_of_frame_rate(rate):
    passes = schedule_passes(6, rate, lambda index: np.roll(FOLIAGE, 8 * index, axis=1))  # a pan
    for start, end in ((0, 1), (3, 5)):
        scanned_rois = [roi for pass_rois in passes[start * rate : end * rate + 1] for roi in pass_rois]
        assert is_frame_covered(GRID, [roi for roi in scanned_rois if roi.downscale_factor == 1])
    assert count_pixels(passes[2 * rate :]) == pytest.approx(2 * SCAN_PIXEL_COUNT, rel=0.15)


def test_unchanged_view_is_searched_again_only_after_reference_timeout():
    rng = np.random.default_rng(0)
    noisy_frames = [FOLIAGE + rng.integers(0, 4, SKY.shape, np.uint8) for _ in range(3)]
    passes = schedule_passes(62, 1, lambda index: noisy_frames[index % 3])
    assert count_pixels(passes[6:30]) == 0
    assert is_frame_covered(GRID, [roi for pass_rois in passes[30:] for roi in pass_rois])


@pytest.mark.parametrize(("background", "contrast"), [(SKY, 12), (FOLIAGE, 60)], ids=["sky", "foliage"])
@pytest.mark.parametrize(("side", "downscale_factor"), [(6, 1), (80, 4), (400, 16)])
def test_object_that_fades_in_without_motion_is_searched_within_a_second(
    background, contrast, side, downscale_factor
):
    def get_luma(index):
        luma = background.copy()
        luma[500 : 500 + side, 900 : 900 + side] -= np.uint8(contrast * np.clip((index - 20) / 20, 0, 1))
        return luma

    rois = [roi for pass_rois in schedule_passes(5, 10, get_luma)[20:] for roi in pass_rois]
    centre = complex(900 + side / 2, 500 + side / 2)
    assert downscale_factor in GRID.find_covering_scales(rois, centre, side / 2)


def test_motionless_speck_that_detector_misses_is_searched_several_times():
    luma = SKY.copy()
    luma[500:506, 900:906] -= 20
    passes = schedule_passes(12, 1, lambda index: luma)
    is_searched = [1 in GRID.find_covering_scales(rois, 903 + 503j, 3) for rois in passes]
    assert sum(is_searched) == SMALL_CHANGE_SEARCH_COUNT


def test_region_with_detection_is_searched_at_every_visit():
    frames = [Frame(index, index, FOLIAGE, CHROMA, CHROMA) for index in range(7)]
    scheduler = RoiScheduler(GRID, frames[0])
    for frame in frames:
        rois = scheduler.schedule_rois(frame, [], 1)
        scheduler.record_detections(np.array([[900.0, 500, 910, 510]]))
    assert GRID.find_covering_scales(rois, 905 + 505j, 8) == [1]
    assert count_pixels([rois]) == 64 * 64


def test_small_low_contrast_moving_object_gets_roi_at_first_motion_check():
    def get_luma(index):
        luma = SKY.copy()
        luma[900:903, 1500 + 4 * index : 1504 + 4 * index] = 130
        return luma

    assert 1 in GRID.find_covering_scales(schedule_passes(1, 10, get_luma)[1], 1506 + 901j, 4)


def test_rain_and_many_tracks_stay_within_budget_without_starving_scan():
    rng = np.random.default_rng(0)
    rain_frames = [SKY + 100 * (rng.random(SKY.shape) < 2e-3).astype(np.uint8) for _ in range(7)]
    targets = [RoiTarget(complex(*point), 12, 5) for point in rng.uniform(0, (1920, 1080), (200, 2))]
    passes = schedule_passes(3, 30, lambda index: rain_frames[index % 7], targets)
    assert count_pixels(passes[30:]) <= 2.1 * (
        SCAN_PIXEL_COUNT + TRACK_PIXELS_PER_SECOND + MOTION_PIXELS_PER_SECOND
    )
    assert all(1 in GRID.find_covering_scales(pass_rois, targets[0].centre, 6) for pass_rois in passes)
    assert count_pixels([[roi for roi in pass_rois if roi.width > 128] for pass_rois in passes[30:]]) > (
        0.9 * SCAN_PIXEL_COUNT
    )


def test_rois_exceeding_small_frame_area_become_one_full_frame_roi():
    grid = RoiGrid(256, 192, 32, (1,))
    frame = Frame.from_bgr(np.zeros((192, 256, 3), np.uint8))
    swarm = [RoiTarget(complex(x, y), 10, 5) for x in range(16, 256, 32) for y in range(16, 192, 32)]
    assert RoiScheduler(grid, frame).schedule_rois(frame, swarm, 0) == [(0, 0, 256, 192, 1)]


@pytest.mark.parametrize("seed", range(10))
def test_scan_skips_blank_sky_but_covers_small_motionless_object(seed):
    x, y = np.random.default_rng(seed).integers(0, (1914, 1076)).tolist()
    luma = SKY.copy()
    luma[y : y + 4, x : x + 6] -= 12
    native_rois = [
        roi
        for pass_rois in schedule_passes(1, 30, lambda index: luma)
        for roi in pass_rois
        if roi.downscale_factor == 1
    ]
    assert GRID.find_covering_scales(native_rois, complex(x + 3, y + 2), 6)
    assert count_pixels([native_rois]) < SCAN_PIXEL_COUNT / 20
