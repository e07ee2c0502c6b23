"""The inputs of the speed benchmarks. Each is generated once and kept in a cache directory.

`python -m benchmarks.inputs` generates them all, so that a later measurement spends no time on it.
"""

import argparse
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from skypicket.lab.simulation.distractors import draw_rain
from skypicket.lab.simulation.scenarios import create_scene
from skypicket.lab.simulation.scene import write_clip

DEFAULT_DATASET_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
DEFAULT_CACHE_DIRECTORY = Path.home() / ".cache" / "skypicket" / "benchmarks"
H264_OPTIONS = "-c:v libx264 -preset ultrafast -crf 28"
SCENE_OPTIONS = {"image_size": (1920, 1080), "fps": 30, "duration_seconds": 5}
LOOP_COUNT_BY_FPS = {120: 20, 30: 10}
UNTRAINED_NETWORKS = ("yolox-nano", "fast-yolov4")


def add_input_arguments(parser):
    parser.add_argument("--data", type=Path, default=DEFAULT_DATASET_DIRECTORY, help="the test footage")
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE_DIRECTORY, help="keeps generated inputs")


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


@dataclass(frozen=True)
class InputCache:
    """Each `get_` method returns paths in `directory`, and first generates the files that are missing."""

    dataset_directory: Path
    directory: Path

    @classmethod
    def from_arguments(cls, arguments):
        arguments.cache.mkdir(parents=True, exist_ok=True)
        return cls(arguments.data.absolute(), arguments.cache.absolute())

    def get_mosaic(self, fps):
        """300 frames of six real clips, tiled into 1920x1024."""
        return self._get_file(
            f"mosaic-{fps}.mp4",
            lambda path: subprocess.run([self.dataset_directory / "mosaic", str(fps), path], check=True),
        )

    def get_looped_mosaic(self, fps):
        return self._get_loop(self.get_mosaic(fps), LOOP_COUNT_BY_FPS[fps])

    def get_live_video(self, fps):
        """The mosaic as a 1080p camera would encode it."""
        options = f"-vf pad=1920:1080 -preset veryfast -bf 0 -g {fps} -b:v {fps * 400 // 3}k"
        return self._get_transcode(f"live-{fps}.mp4", options, fps)

    def get_single_frame_video(self):
        return self._get_transcode("single-frame.mp4", "-frames:v 1 -c copy")

    def get_image_directory(self):
        def extract_images(path):
            path.mkdir()
            run_ffmpeg("-i", self.get_mosaic(30), "-frames:v", 50, path / "%02d.jpg")

        return self._get_file("images", extract_images)

    def get_untrained_model(self, network):
        def export_network(path):  # The imports load PyTorch, which takes seconds.
            from skypicket.lab.training.config import ArchitectureConfig
            from skypicket.lab.training.export import export_model

            export_model(ArchitectureConfig(network=network).build_network(), None, path)

        return self._get_file(f"{network}-untrained.onnx", export_network)

    def get_videos_by_description(self):
        def get_transcode(file_name, options):
            return self._get_loop(self._get_transcode(file_name, f"-frames:v 150 {options}"), 4)

        def get_scene(file_name, scene):
            return self._get_loop(self._get_file(file_name, lambda path: write_clip(scene, path)), 4)

        def get_clip(file_name, clip_path):
            return self._get_file(
                file_name, lambda path: shutil.copy(self.dataset_directory / clip_path, path)
            )

        return {
            "640x512": self._get_loop(get_clip("640.mp4", "test/visible/V_DRONE_036.mp4"), 10),
            "4K": get_transcode("4k.mp4", f"-vf scale=3840:2160 {H264_OPTIONS}"),
            "H.265": get_transcode("h265.mp4", "-c:v libx265 -preset ultrafast -x265-params log-level=0"),
            "MJPEG": get_transcode("mjpeg.avi", "-c:v mjpeg -q:v 5"),
            "A pan": get_transcode("pan.mp4", f"-vf scroll=horizontal=0.005 {H264_OPTIONS}"),
            "An empty sky, simulated": get_scene("empty.mp4", create_scene("empty", **SCENE_OPTIONS)),
            "Rain, simulated": get_scene(
                "rain.mp4", replace(create_scene("drone", **SCENE_OPTIONS), distractor=draw_rain)
            ),
            "200 targets, simulated": get_scene(
                "200.mp4", create_scene("swarm", drone_count=200, object_size=14, **SCENE_OPTIONS)
            ),
            "The swarm clip, 25 fps": get_clip("swarm.mp4", "test/swarm/MultiUAV-007.mp4"),
        }

    def _get_transcode(self, file_name, options, mosaic_fps=30):
        return self._get_file(
            file_name, lambda path: run_ffmpeg("-i", self.get_mosaic(mosaic_fps), *options.split(), path)
        )

    def _get_loop(self, video_path, loop_count):
        return self._get_file(
            f"{video_path.stem}-looped{video_path.suffix}",
            lambda path: run_ffmpeg("-stream_loop", loop_count - 1, "-i", video_path, "-c", "copy", path),
        )

    def _get_file(self, file_name, generate_file):
        """Return the path of `file_name`. An interrupted `generate_file(path)` leaves no partial file."""
        path = self.directory / file_name
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=self.directory) as temporary_directory:
                generate_file(temporary_path := Path(temporary_directory, file_name))
                temporary_path.rename(path)
        return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_input_arguments(parser)
    inputs = InputCache.from_arguments(parser.parse_args())
    for fps in LOOP_COUNT_BY_FPS:
        inputs.get_looped_mosaic(fps)
    inputs.get_single_frame_video()
    inputs.get_image_directory()
    inputs.get_videos_by_description()
    for fps in (30, 240):
        inputs.get_live_video(fps)
    for network in UNTRAINED_NETWORKS:
        inputs.get_untrained_model(network)


if __name__ == "__main__":
    main()
