"""A bounded memory of one speaker's utterances, and of what each has taught the templates.

It is one array of records, so that kernels work on it in place and a copy is a snapshot.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats
from avq.features.encoder import SPEECH, VECTOR
from avq.kernels import simd
from avq.kernels.jit import helper, kernel

Memory: TypeAlias = NDArray[np.void]

MAX_UTTERANCES = 96
FRAMES = 48  # A longer utterance is thinned to this many.
RIVALS = 3  # The words that compete for an utterance: those that the model finds likeliest.
POINTS = 16  # The evenly spaced frames at which a template learns. Those between follow.
SCALE = 127.0  # Unit vectors are kept in 8 bits.
NOBODY = -1


@cache
def record_type(dimensions: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("time", "<i8"),  # In nanoseconds. It also tells utterances apart in a merge.
            ("length", "<i4"),  # Before thinning.
            ("taught", "<i4"),  # The rival that a correction named, or NOBODY.
            ("owner", "<i4"),  # The template that wins most of it, or NOBODY.
            ("judged", "<i4"),  # It has been scored again since its last DCL step.
            ("nearness", "<f4"),  # 1 for the latest utterance, and less for each before it.
            ("context", "<f4"),  # How well the utterances around it matched words: a sum,
            ("neighbours", "<f4"),  # and its weight.
            ("templates", "<i4", RIVALS),  # Each rival's best, or NOBODY.
            ("log_odds", "<f4", RIVALS),  # By the model's own templates.
            ("first_fits", "<f4", RIVALS),  # Similarity to the model's own templates,
            ("fits", "<f4", RIVALS),  # and to those that the other utterances have adapted.
            ("gains", "<f4", RIVALS),  # What adaptation adds to the log-odds.
            ("pulses", "<f4", RIVALS),  # Each rival's share of the win, when it is judged.
            ("win_rates", "<f4", RIVALS),
            ("weights", "<f4", RIVALS),  # The sum of its DCL steps in each template.
            ("paths", "u1", (RIVALS, POINTS)),  # Its frame for each point of each template.
            ("speech", "i1", FRAMES),  # Log-odds.
            ("vectors", "i1", (FRAMES, dimensions)),
        ],
    )


def new_memory(size: int, dimensions: int) -> Memory:
    return np.zeros(size, record_type(dimensions))


def sample_points(template: NDArray[Any]) -> NDArray[Any]:
    return template[(2 * np.arange(POINTS) + 1) * len(template) // (2 * POINTS)]


def recalled_frames(record: np.void) -> Floats:
    """Return an utterance's frames again, to match it against other templates."""
    length = int(record["length"])
    kept = np.arange(length) * min(length, FRAMES) // length
    frames = np.empty((length, record["vectors"].shape[1] - SPEECH), np.float32)
    frames[:, VECTOR] = record["vectors"][kept] / SCALE
    frames[:, SPEECH:] = record["speech"][kept, None]
    return frames


def is_sound(memory: Memory, templates: int) -> bool:
    """Say whether kernels, which check no index, may use it with that many templates."""
    chosen = np.append(memory["templates"], memory["owner"])
    return bool(
        len(memory) <= MAX_UTTERANCES
        and ((chosen >= NOBODY) & (chosen < templates)).all()
        and (memory["paths"] < FRAMES).all()
    )


def joined(stored: Memory, learned: Memory, since: int) -> Memory:
    """Add to `stored` the utterances that a stream heard after `since`.

    One that both hold takes the stream's weights, which are the later, unless that would undo a
    correction. One that has left `stored`, as in a reset, stays out.
    """
    wanted = (learned["time"] > since) | np.isin(learned["time"], stored["time"])
    taught = np.isin(learned["time"], stored["time"][stored["taught"] != NOBODY])
    learned = learned[wanted & ~(taught & (learned["taught"] == NOBODY))]
    both = [stored[~np.isin(stored["time"], learned["time"])], learned]
    memory = np.concatenate(both, dtype=stored.dtype)
    for count in range(len(memory), MAX_UTTERANCES, -1):
        memory[least_needed(memory[:count])] = memory[count - 1]
    return memory[:MAX_UTTERANCES].copy()


@kernel
def least_needed(memory: Memory) -> int:
    """Choose the oldest utterance of the commonest word, so that no word crowds out the others.

    Utterances of no word count as one word. Those that were taught go last.
    """
    owners = simd.scratch_ints(1, len(memory))[0]
    for row in range(len(memory)):
        owners[row] = memory[row].owner
    choice, most = 0, -1
    for row in range(len(memory)):
        alike = 0
        if memory[row].taught == NOBODY:
            for other in range(len(memory)):
                alike += owners[other] == owners[row]
        if alike > most or (alike == most and memory[row].time < memory[choice].time):
            choice, most = row, alike
    return choice


@helper
def keep_frames(record: Any, frames: Floats) -> None:
    length, dimensions = len(frames), record.vectors.shape[1]
    record.length, count = length, length if length < FRAMES else FRAMES
    for kept in range(count):
        frame = (2 * kept + 1) * length // (2 * count)
        speech = frames[frame, dimensions]
        record.speech[kept] = _rounded(
            -SCALE if speech < -SCALE else speech if speech < SCALE else SCALE
        )
        for axis in range(dimensions):
            record.vectors[kept, axis] = _rounded(SCALE * frames[frame, axis])


@helper
def keep_path(record: Any, rival: int, paths: NDArray[np.int64], start: int, length: int) -> None:
    for point in range(POINTS):
        frame = paths[start + (2 * point + 1) * length // (2 * POINTS)]
        record.paths[rival, point] = (
            frame * FRAMES // record.length if record.length > FRAMES else frame
        )


@helper
def _rounded(value: float) -> np.int32:
    return np.int32(value + 128.5) - np.int32(128)
