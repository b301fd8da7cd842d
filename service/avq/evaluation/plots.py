"""Figures. Matplotlib is an extra, and slow to import, so it is loaded only when one is drawn."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from avq.errors import OptionError
from avq.evaluation import measures as evaluation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from avq.evaluation.diagnosis import Diagnosis, Warp
    from avq.evaluation.measures import ClipResult

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
MAX_CONFUSED_WORDS = 50  # More rows than this cannot be read.
ACCEPTED, REJECTED = "tab:green", "tab:red"


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of that many inches, in which text is never read as a formula."""
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise OptionError("plots need Matplotlib: `pip install matplotlib`") from None
    # An SVG keeps its text, so a viewer can draw the scripts that Matplotlib's own font lacks.
    matplotlib.rcParams.update({"text.parse_math": False, "svg.fonttype": "none"})
    return Figure((width, height), dpi=110, layout="constrained")


def check_image_path(path: Path) -> None:
    """Refuse a figure that could not be drawn or saved, before any work is spent on it."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise OptionError(f"the name {path} must end in one of {', '.join(IMAGE_SUFFIXES)}")
    if not path.parent.is_dir():
        raise OptionError(f"cannot write {path}: the folder {path.parent} does not exist")
    new_figure(1, 1)


def save_figure(figure: Figure, path: Path) -> None:
    check_image_path(path)
    _add_fonts(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does")
        figure.savefig(path)


def evaluation_figure(clips: Sequence[ClipResult], threshold: float) -> Figure:
    """The confusion matrix, beside misses against false accepts as the threshold moves."""
    counts = evaluation.confusions(clips)
    words = list(dict.fromkeys(word for side in (0, 1) for pair in counts if (word := pair[side])))
    trouble = {w: sum(n for p, n in counts.items() if w in p and p[0] != p[1]) for w in words}
    kept = sorted(words, key=lambda word: -trouble[word])[:MAX_CONFUSED_WORDS]
    shown: list[str | None] = [*(word for word in words if word in kept), None]

    side = max(5, 2 + 0.27 * len(shown))
    figure = new_figure(side + 5.5, side)
    matrix, curve = figure.subplots(1, 2, width_ratios=(side, 5))
    cells = np.array([[counts[spoken, heard] for heard in shown] for spoken in shown])
    # The root keeps a single mistake visible beside a full diagonal.
    shades = np.sqrt(cells / np.maximum(cells.sum(1, keepdims=True), 1))
    matrix.imshow(shades, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(cells):
        colour = "white" if shades[row, column] > 0.6 else "black"
        matrix.text(column, row, cells[row, column], ha="center", va="center", c=colour, size=7)
    matrix.set_xticks(range(len(shown)), [word or "(nothing)" for word in shown], rotation=90)
    matrix.set_yticks(range(len(shown)), [word or "(other words)" for word in shown])
    title = "Confusions" if len(kept) == len(words) else f"The {len(kept)} most confused words"
    matrix.set(xlabel="heard", ylabel="spoken", title=title)
    _draw_trade_off(curve, clips, threshold)
    return figure


def _draw_trade_off(axes: Axes, clips: Sequence[ClipResult], threshold: float) -> None:
    # With no other words to accept, the only false accepts are wrong words.
    has_others = any(clip.word is None for clip in clips)

    def point(confidence: float) -> tuple[float, float]:
        judged = [clip.at_threshold(confidence) for clip in clips]
        wrong = evaluation.Rate.of(
            any(word != clip.word for word in clip.accepted)
            for clip in judged
            if clip.word is None or not has_others
        )
        return 100 * (wrong.fraction or 0), 100 * (evaluation.missed(judged).fraction or 0)

    thresholds = 1 / (1 + np.exp(-np.linspace(-12, 12, 97)))
    axes.plot(*zip(*map(point, thresholds), strict=True))
    false_accepts, misses = point(threshold)
    axes.plot(false_accepts, misses, "o", color=REJECTED, label=f"sensitivity {1 - threshold:g}")
    for sensitivity in (0.1, 0.3, 0.7, 0.9):
        axes.plot(*point(1 - sensitivity), ".", color="black")
        axes.annotate(f"{sensitivity}", point(1 - sensitivity), (4, 4), textcoords="offset points")
    reach = min(100, max(25, 1.5 * false_accepts, 1.5 * misses))
    axes.set(xlim=(-reach / 50, reach), ylim=(-reach / 50, reach), box_aspect=1)
    axes.set_xlabel("other words accepted, %" if has_others else "wrong word accepted, %")
    axes.set(ylabel="words missed, %", title="Misses against false accepts")
    axes.grid(alpha=0.3)
    axes.legend()


def recording_figure(found: Diagnosis) -> Figure:
    """Bands, speech and decisions, phonemes, and a word's warping path, over one time axis."""
    seconds = len(found.speech) * found.frame_seconds
    figure = new_figure(min(max(9, 2.5 * seconds), 40), 8)
    bands, speech, phonemes, warp = figure.subplots(4, sharex=True, height_ratios=(3, 1.3, 1, 3))

    levels = 10 * np.log10(found.powers.T + 1e-12)
    if levels.size:
        extent = (0, seconds, 0, len(levels))
        floor = levels.max() - 60
        bands.imshow(levels, "magma", origin="lower", aspect="auto", extent=extent, vmin=floor)
    # A file's name may hold control characters and stray bytes, which fonts and SVG refuse.
    title = "".join(letter if letter.isprintable() else "?" for letter in found.name)
    bands.set(ylabel="band", title=title)

    speech.plot((np.arange(len(found.speech)) + 0.5) * found.frame_seconds, found.speech)
    speech.set(ylabel="speech", ylim=(-0.05, 1.5), yticks=(0, 1))
    for utterance in found.utterances:
        colour = ACCEPTED if utterance.accepted else REJECTED
        best = "".join(f": {c.word} {c.confidence:.2f}" for c in utterance.candidates[:1])
        speech.axvspan(utterance.start, utterance.end, color=colour, alpha=0.15)
        speech.text(utterance.start, 1.15, f" {utterance.verdict}{best}", c=colour, clip_on=True)

    for index, (phoneme, start, end) in enumerate(found.phonemes):
        phonemes.axvspan(start, end, facecolor=("0.85", "0.95")[index % 2])
        height = 0.8 - 0.2 * (index % 4)  # Staggered, since a run may be narrower than its name.
        phonemes.text((start + end) / 2, height, phoneme, ha="center", va="center", size=7)
    phonemes.set_yticks([])
    phonemes.set_ylabel("phoneme")

    if found.warp:
        _draw_warp(warp, found.warp, found.frame_seconds)
    warp.set(xlabel="seconds", xlim=(0, seconds))
    return figure


def _draw_warp(axes: Axes, warp: Warp, step: float) -> None:
    length, frames = warp.similarity.shape
    extent = (0, frames * step, 0, length * step)
    axes.imshow(warp.similarity, origin="lower", aspect="auto", extent=extent, vmin=0, vmax=1)
    axes.plot((warp.path + 0.5) * step, (np.arange(len(warp.path)) + 0.5) * step, "r.-")
    axes.set_ylabel("seconds into the template")
    path = "its best path, over the likeness of frames: dark is where the recording differs"
    axes.set_title(f"{warp.word}: {path if len(warp.path) else 'the recording is too short'}")


def _add_fonts(figure: Figure) -> None:
    """Fall back on installed fonts for the letters, such as 開, that the default one lacks."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    texts = figure.findobj(Text)
    families = ["DejaVu Sans"]
    lacking = {ord(letter) for text in texts for letter in text.get_text() if letter.isprintable()}
    lacking -= font_manager.get_font(font_manager.findfont(families[0])).get_charmap().keys()
    for font in font_manager.fontManager.ttflist:
        if not lacking:
            break
        if "Last Resort" not in font.name and (
            covered := lacking & font_manager.get_font(font.fname).get_charmap().keys()
        ):
            families.append(font.name)
            lacking -= covered
    for text in texts:
        text.set_fontfamily(families)
