"""The page of `detect --report`: static HTML beside a directory of crops and clips."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path

from shared.errors import UserError
from skypicket.offline.findings import Finding, FindingKind, FindingRecorder
from skypicket.offline.inputs import InputFile

PAGE_NAME = "index.html"
MEDIA_DIRECTORY_NAME = "skypicket-media"

_PAGE_PREFIX = '<!doctype html>\n<html lang="en">\n<meta name="generator" content="skypicket detect">\n'
_PAGE_HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Skypicket detection report</title>
<style>
  :root { color-scheme: light dark; }
  body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; font: 1rem/1.45 system-ui, sans-serif; }
  body { overflow-wrap: anywhere; }
  article { padding-bottom: 1rem; border-top: 1px solid gray; break-inside: avoid; }
  h3, article p { margin: 0.5rem 0; }
  article div { display: flex; flex-wrap: wrap; align-items: start; gap: 0.5rem; }
  img { width: 13rem; height: 13rem; }
  video { width: 36rem; max-width: 100%; aspect-ratio: 25 / 9; background: black; }
</style>
"""
_SECTION_TITLES: dict[FindingKind, str] = {
    "drop": "Possible drops",
    "drone": "Confirmed drones",
    "image": "Possible drones in still images",
    "unidentified": "Unidentified objects",
}


def format_stream_time(seconds: float) -> str:
    """Format `seconds` as in "0:07.4" or "1:02:07.4"."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    prefix = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{prefix}:{tenths / 10:04.1f}"


@contextmanager
def open_report(directory: Path, inputs: Sequence[InputFile]) -> Iterator[FindingRecorder]:
    """Yield a recorder, and write its report to `directory` if the block succeeds.

    That replaces an earlier report, and no other file. Raises UserError if it would.
    """
    page_path, media_directory = directory / PAGE_NAME, directory / MEDIA_DIRECTORY_NAME
    if directory.exists() and not directory.is_dir():
        raise UserError(f"--report needs a directory, and {directory} is a file")
    if page_path.exists() and not page_path.read_bytes().startswith(_PAGE_PREFIX.encode()):
        raise UserError(
            f"{page_path} is not a report, and will not be overwritten: specify another directory"
        )
    for input_file in inputs:
        if input_file.path.resolve().is_relative_to(media_directory.resolve()):
            raise UserError(f"{input_file.path} is part of the report that --report would replace")
    staging_directory = directory / f".{MEDIA_DIRECTORY_NAME}.partial"
    shutil.rmtree(staging_directory, ignore_errors=True)  # Left by a killed run.
    staging_directory.mkdir(parents=True)
    try:
        recorder = FindingRecorder(staging_directory)
        yield recorder
        # A file name that is not valid UTF-8 contains surrogates.
        (staging_directory / PAGE_NAME).write_bytes(
            _render_page(recorder.findings, inputs).encode(errors="replace")
        )
        shutil.rmtree(media_directory, ignore_errors=True)
        (staging_directory / PAGE_NAME).replace(page_path)
        staging_directory.rename(media_directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _render_page(findings: Sequence[Finding], inputs: Sequence[InputFile]) -> str:
    lines = ["<h1>Detection report</h1>", f"<p>Files searched: {len(inputs)}.</p>"]
    for kind, title in _SECTION_TITLES.items():
        articles = [_render_finding(finding) for finding in findings if finding.kind == kind]
        if articles or kind == "drone":
            lines += [f"<h2>{title}: {len(articles)}</h2>", *articles]
    listed_names = {finding.source_name for finding in findings}
    if other_names := [item.source_name for item in inputs if item.source_name not in listed_names]:
        lines.append(f"<h2>Files in which nothing was found: {len(other_names)}</h2>")
        lines += ["<ul>", *(f"<li>{escape(name)}</li>" for name in other_names), "</ul>"]
    return _PAGE_PREFIX + _PAGE_HEAD + "\n".join(lines) + "\n</html>\n"


def _render_finding(finding: Finding) -> str:
    best_object = finding.best_object
    if finding.kind == "image":
        position, details = f"page {finding.frame_index + 1}" if finding.frame_index else "", []
    elif finding.kind == "drop":
        position = format_stream_time(finding.start_time)
        details = [
            f"An object fell from track {best_object.track_id}. It is ringed in frame {finding.frame_index}"
        ]
    else:
        position = f"{format_stream_time(finding.start_time)} to {format_stream_time(finding.end_time)}"
        details = [f"Track {best_object.track_id}, from frame {finding.frame_index}"]
    if finding.kind != "drop":
        details += [
            f"{max(best_object.box[2:]):.0f} px",
            f"score {best_object.score:.2f}",
            best_object.reason or "",
        ]
    video = (
        f'<video src="{MEDIA_DIRECTORY_NAME}/{finding.clip_name}" controls muted loop playsinline '
        'preload="metadata" aria-label="Clip: the object magnified, and the whole frame"></video>'
    )
    return (
        f"<article><h3>{escape(', '.join(filter(None, [finding.source_name, position])))}</h3>"
        f"<p>{escape(' · '.join(filter(None, details)))}</p>"
        f'<div><img src="{MEDIA_DIRECTORY_NAME}/{finding.crop_name}" loading="lazy" alt="Magnified crop">'
        f"{video if finding.has_clip else ''}</div></article>"
    )
