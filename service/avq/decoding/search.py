"""One-pass DTW over a graph of words, with a beam.

H. Ney, "The use of a one-stage dynamic programming algorithm for connected word recognition", 1984.

Each input frame scores once. Inside a word it earns its similarity to a template frame, less that
template's threshold, so a path gains where it matches well. With s that gain and j the frame:

    total[t, j] = s[t, j] + max(total[t - 1, j] - hold, total[t - 1, j - 1],
                                total[t - 1, j - 2] - skip, total[t - 1, j - 3] - 3 skip)

Between words a frame earns what the background model gives it. So does a frame of no speech inside
a word, if that is more, which lets a phrase hold a pause.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from avq.arrays import Floats, Ints
from avq.decoding.graph import NO_WORD, SOURCE, TARGET, WORD, Graph, Indices, Lexicon, Mask
from avq.features.encoder import SPEECH
from avq.kernels import simd
from avq.kernels.jit import helper, kernel, unchecked
from avq.kernels.simd import LANES

DEAD = -1e9
_MAX_CELLS = 20_000  # Alive at once. The beam narrows as they come near this.
_MAX_ENDS = 100_000

# The columns of an instance: a template on an arc, with its cells that are alive.
_ARC, _TEMPLATE, _LOW, _COUNT, _OFFSET = range(5)
_BEFORE, _ENTERED = range(2)  # Of a cell's trail: the word end that it follows, and since when.
END_ARC, END_TEMPLATE, END_START, END_TIME, END_BEFORE = range(5)  # Of a word end.
TIME, _INSTANCES, _CELLS, _NODES, ENDS = range(5)  # The counters.
_BEST, _BEAM = range(2)


class Costs(NamedTuple):
    """In units of similarity."""

    hold: float
    skip: float
    word: float
    background: float  # Of a frame of clear speech that no word explains.
    clear_speech: float  # The log-odds of speech at which a frame costs half of that.
    beam: float
    lattice: float  # A word end that loses by less than this is kept, as an alternative.


class State(NamedTuple):
    """The first index of each array of two is the time's parity."""

    counters: Ints
    limits: Floats
    instances: Indices  # (2, instances, 5)
    scores: Floats  # (2, cells)
    trails: Indices  # (2, cells, 2)
    marks: Ints  # For each arc: the time when it was last alive, and a bit for each template then.
    nodes: Indices  # (2, nodes): those that are alive.
    places: Indices  # For each node, where in `nodes` it is, if it is there.
    node_scores: Floats  # (2, nodes), in the same order.
    node_ends: Indices  # The same: the word end that brought each there, or -1.
    ends: Indices  # (ends, 5), in the order of time.
    end_scores: Floats
    frame: Floats  # (1, padded dimensions)


class Span(NamedTuple):
    """A word on a path."""

    arc: int
    template: int
    start: int
    end: int


class Search:
    """`thresholds` has one for each template. A template with an infinite one takes no part."""

    def __init__(self, graph: Graph, lexicon: Lexicon, thresholds: Floats, costs: Costs) -> None:
        self.problem = graph, lexicon, thresholds, Costs(*map(float, costs))
        self.state = _new_state(graph, lexicon)
        self.restart(0)

    @property
    def time(self) -> int:
        return self.state.counters.item(TIME)

    def restart(self, time: int) -> None:
        self.state.marks.fill(0)
        _kernels()[0](*self.problem, self.state, time)

    def advance(self, frames: Floats, until: int | None = None) -> None:
        """Go on up to frame `until`, by default the last. Frame t is row t % len(frames)."""
        _kernels()[1](*self.problem, self.state, frames, len(frames) if until is None else until)

    def endings(self) -> list[tuple[float, int]]:
        """Return the score and the last word end of each path at a final node, best first."""
        state, side, count = self.state, self.time & 1, self.state.counters.item(_NODES)
        final = self.problem[0].final[state.nodes[side, :count]]
        scores, ends = state.node_scores[side, :count][final], state.node_ends[side, :count][final]
        return sorted(zip(scores.tolist(), ends.tolist(), strict=True), reverse=True)

    def best_between_words(self, *, final: bool = True) -> tuple[float, int]:
        """Return the score and last word end of the best path at a node, which may be `final`."""
        state, side, count = self.state, self.time & 1, self.state.counters.item(_NODES)
        scores = state.node_scores[side, :count]
        if not final:
            scores = np.where(self.problem[0].final[state.nodes[side, :count]], DEAD, scores)
        if not count:
            return DEAD, -1
        return float(scores.max()), state.node_ends.item(side, scores.argmax())

    def best_so_far(self) -> tuple[float, int]:
        """The same of the best path of all, which may be inside a word."""
        state, side, count = self.state, self.time & 1, self.state.counters.item(_CELLS)
        cell = state.scores[side, :count].argmax() if count else 0
        inside = state.scores.item(side, cell), state.trails.item(side, cell, _BEFORE)
        return max(self.best_between_words(), inside if count else (DEAD, -1))

    def best_inside(
        self, entered_before: int, frames_left: int, among: Mask, but: int = -1
    ) -> float:
        """Return the best score of a path with at least so much left of the word that it is in.

        That word must be marked in `among`, and not be the one numbered `but`.
        """
        graph, lexicon = self.problem[:2]
        return _kernels()[2](graph, lexicon, self.state, entered_before, frames_left, among, but)

    def path(self, end: int) -> list[Span]:
        """Return the words up to a word end."""
        return [Span(*self.state.ends[index, :END_BEFORE].tolist()) for index in self.chain(end)]

    def chain(self, end: int) -> list[int]:
        chain = []
        while end >= 0:
            chain.append(end)
            end = self.state.ends.item(end, END_BEFORE)
        return chain[::-1]

    def rivals(self, end: int) -> list[tuple[float, int]]:
        """Return the word ends that lost to this one, each with how far it was behind."""
        state, targets = self.state, self.problem[0].arcs[:, TARGET]
        ends = state.ends[: state.counters[ENDS]]
        time, node = ends[end, END_TIME], targets[ends[end, END_ARC]]
        same = np.arange(*np.searchsorted(ends[:, END_TIME], [time, time + 1]))
        same = same[(targets[ends[same, END_ARC]] == node) & (same != end)]
        behind = state.end_scores[end] - state.end_scores[same]
        return [*zip(behind.tolist(), same.tolist(), strict=True)]


def _new_state(graph: Graph, lexicon: Lexicon) -> State:
    """Most of it is never touched, and so takes no memory."""
    nodes = len(graph.final)
    cells = _MAX_CELLS if nodes > 1 else min(len(lexicon.vectors) * 2 + LANES, _MAX_CELLS)
    ends = _MAX_ENDS if nodes > 1 else 2048
    alive = min(nodes, _MAX_CELLS)
    return State(
        np.zeros(5, np.int64),
        np.zeros(2, np.float32),
        np.empty((2, cells, 5), np.int32),
        np.empty((2, cells), np.float32),
        np.empty((2, cells, 2), np.int32),
        np.empty(len(graph.arcs), np.int64),
        np.empty((2, alive), np.int32),
        np.zeros(nodes, np.int32),
        np.empty((2, alive), np.float32),
        np.empty((2, alive), np.int32),
        np.empty((ends, 5), np.int32),
        np.empty(ends, np.float32),
        np.zeros((1, lexicon.vectors.shape[1]), np.float32),
    )


def example_arguments() -> tuple[Graph, Lexicon, Floats, Costs, State]:
    """Arguments of the types that every kernel of the search starts with."""
    graph, lexicon = Graph.loop(1), Lexicon.of([[np.zeros((2, 2), np.float32)]], 2)
    costs = Costs(*[0.0] * len(Costs._fields))
    return graph, lexicon, np.zeros(1, np.float32), costs, _new_state(graph, lexicon)


@cache
def _kernels() -> tuple[Callable[..., None], Callable[..., None], Callable[..., float]]:
    graph, lexicon, *_, state = arguments = example_arguments()
    return (
        unchecked(_restart, *arguments, 0),
        unchecked(_advance, *arguments, state.frame, 0),
        unchecked(_best_inside, graph, lexicon, state, 0, 0, graph.final, 0),
    )


@kernel
def _restart(
    graph: Graph, _lexicon: Lexicon, _thresholds: Floats, costs: Costs, state: State, time: int
) -> None:
    start_at(graph, costs, state, time)


@helper
def start_at(graph: Graph, costs: Costs, state: State, time: int) -> None:
    counters = state.counters
    counters[TIME] = time
    counters[_INSTANCES] = counters[_CELLS] = counters[_NODES] = counters[ENDS] = 0
    state.limits[_BEST], state.limits[_BEAM] = 0, costs.beam
    _reach(state, time & 1, 0, 0.0, -1)
    _follow_empty_arcs(graph, state, time & 1)


@kernel
def _advance(
    graph: Graph,
    lexicon: Lexicon,
    thresholds: Floats,
    costs: Costs,
    state: State,
    frames: Floats,
    until: int,
) -> None:
    while state.counters[TIME] < until:
        step(graph, lexicon, thresholds, costs, state, frames)


@kernel
def _best_inside(
    graph: Graph,
    lexicon: Lexicon,
    state: State,
    entered_before: int,
    frames_left: int,
    among: Mask,
    but: int,
) -> float:
    return best_inside(graph, lexicon, state, entered_before, frames_left, among, but)


@helper
def best_inside(
    graph: Graph,
    lexicon: Lexicon,
    state: State,
    entered_before: int,
    frames_left: int,
    among: Mask,
    but: int,
) -> float:
    side, best = state.counters[TIME] & 1, DEAD
    for index in range(state.counters[_INSTANCES]):
        word = graph.arcs[state.instances[side, index, _ARC], WORD]
        if word == but or not among[word]:
            continue
        template, low = state.instances[side, index, _TEMPLATE], state.instances[side, index, _LOW]
        length = lexicon.first_rows[template + 1] - lexicon.first_rows[template]
        for place in range(min(state.instances[side, index, _COUNT], length - frames_left - low)):
            cell = state.instances[side, index, _OFFSET] + place
            if state.trails[side, cell, _ENTERED] < entered_before:
                best = max(best, state.scores[side, cell])
    return best


@helper
def first_word(state: State) -> tuple[int, float]:
    """Return the first word end on the path at a loop's node, or -1, and that path's score."""
    side = state.counters[TIME] & 1
    end = state.node_ends[side, 0]
    while end >= 0 and state.ends[end, END_BEFORE] >= 0:
        end = state.ends[end, END_BEFORE]
    return end, state.node_scores[side, 0]


@helper
def step(
    graph: Graph, lexicon: Lexicon, thresholds: Floats, costs: Costs, state: State, frames: Floats
) -> None:
    """Take in one frame."""
    counters, limits = state.counters, state.limits
    time = counters[TIME]
    old, new, row = time & 1, ~time & 1, time % len(frames)
    simd.copy(frames, (row, 0), state.frame, (0, 0), frames.shape[1] + SPEECH)
    odds = max(frames[row, SPEECH], -30.0)
    background = -costs.background / (1 + np.exp(costs.clear_speech - odds))
    pause = background if odds < 0 else DEAD
    floor, instances, nodes = limits[_BEST] - limits[_BEAM], counters[_INSTANCES], counters[_NODES]
    counters[_INSTANCES] = counters[_CELLS] = 0
    limits[_BEST] = DEAD

    # Words are entered from the nodes as they were, so those are looked up before they change.
    stamp = (time + 1) << 16
    for index in range(instances):
        arc, template = state.instances[old, index, _ARC], state.instances[old, index, _TEMPLATE]
        if state.marks[arc] < stamp:
            state.marks[arc] = stamp
        state.marks[arc] |= 1 << (template - lexicon.first_templates[graph.arcs[arc, WORD]])
        place = state.places[graph.arcs[arc, SOURCE]]
        if place >= nodes or state.nodes[old, place] != graph.arcs[arc, SOURCE]:
            place = -1
        _extend(lexicon, thresholds, costs, state, index, arc, template, place, floor, pause)
    for place in range(nodes):
        node = state.nodes[old, place]
        if state.node_scores[old, place] - costs.word < floor:
            continue
        for arc in range(graph.first_arcs[node], graph.first_arcs[node + 1]):
            word = graph.arcs[arc, WORD]
            if word != NO_WORD:
                alive = state.marks[arc] if state.marks[arc] >= stamp else 0
                first = lexicon.first_templates[word]
                for template in range(first, lexicon.first_templates[word + 1]):
                    if not alive >> (template - first) & 1 and thresholds[template] < -DEAD:
                        _extend(
                            lexicon,
                            thresholds,
                            costs,
                            state,
                            -1,
                            arc,
                            template,
                            place,
                            floor,
                            pause,
                        )

    counters[_NODES] = 0
    for place in range(nodes):
        if state.node_scores[old, place] >= floor or _is_loop(graph):
            score = state.node_scores[old, place] + background
            _reach(state, new, state.nodes[old, place], score, state.node_ends[old, place])
    _leave_words(graph, lexicon, costs, state)
    _follow_empty_arcs(graph, state, new)
    crowded = 2 * counters[_CELLS] > _MAX_CELLS
    limits[_BEAM] = limits[_BEAM] * 0.8 if crowded else min(limits[_BEAM] * 1.1, costs.beam)
    counters[TIME] += 1


@helper
def _extend(
    lexicon: Lexicon,
    thresholds: Floats,
    costs: Costs,
    state: State,
    index: int,
    arc: int,
    template: int,
    place: int,
    floor: float,
    pause: float,
) -> None:
    """Apply the recurrence to an instance, or with an `index` of -1 to a new one.

    `place` is that of the node that the arc leaves, or -1 if no path is there.
    """
    counters, scores, trails, vectors = state.counters, state.scores, state.trails, lexicon.vectors
    time = counters[TIME]
    old, new = time & 1, ~time & 1
    first_row, threshold = lexicon.first_rows[template], thresholds[template]
    length = lexicon.first_rows[template + 1] - first_row
    low = count = offset = 0
    if index >= 0:
        low, count = state.instances[old, index, _LOW], state.instances[old, index, _COUNT]
        offset = state.instances[old, index, _OFFSET] - low
    entry = state.node_scores[old, place] - costs.word if place >= 0 else DEAD
    start, stop = 0 if entry >= floor else low, min(max(low + count + 3, 3), length)
    out = counters[_CELLS]
    if out + stop - start > scores.shape[1]:
        return

    first_alive, last_alive, best = -1, -1, state.limits[_BEST]
    # The totals one, two and three frames back in the template. Frame -1 is the node.
    one, two, three = entry if start == 0 else DEAD, DEAD, DEAD
    for j in range(start, stop):
        same = scores[old, offset + j] if low <= j < low + count else DEAD
        total, source = one, j - 1
        if two - costs.skip > total:
            total, source = two - costs.skip, j - 2
        if three - 3 * costs.skip > total:
            total, source = three - 3 * costs.skip, j - 3
        if same - costs.hold > total:
            total, source = same - costs.hold, j
        one, two, three = same, one, two
        if total >= floor:
            products = simd.splat(0)
            for column in range(0, vectors.shape[1], LANES):
                products += simd.load(vectors, (first_row + j, column)) * simd.load(
                    state.frame, (0, column)
                )
            total += simd.total(products) - threshold
            if same + pause > total:
                total, source = same + pause, j
            if first_alive < 0:
                first_alive = j
            last_alive, best = j, max(best, total)
            cell = out + j - first_alive
            scores[new, cell] = total
            if source < 0:
                trails[new, cell, _BEFORE] = state.node_ends[old, place]
                trails[new, cell, _ENTERED] = time
            else:
                trails[new, cell, _BEFORE] = trails[old, offset + source, _BEFORE]
                trails[new, cell, _ENTERED] = trails[old, offset + source, _ENTERED]
        elif first_alive >= 0:
            scores[new, out + j - first_alive] = DEAD
    if first_alive >= 0:
        instance, alive = counters[_INSTANCES], last_alive + 1 - first_alive
        state.instances[new, instance, _ARC] = arc
        state.instances[new, instance, _TEMPLATE] = template
        state.instances[new, instance, _LOW] = first_alive
        state.instances[new, instance, _COUNT] = alive
        state.instances[new, instance, _OFFSET] = out
        counters[_INSTANCES] += 1
        counters[_CELLS] += alive
        state.limits[_BEST] = best


@helper
def _leave_words(graph: Graph, lexicon: Lexicon, costs: Costs, state: State) -> None:
    counters, ends = state.counters, state.ends
    new, floor = ~counters[TIME] & 1, state.limits[_BEST] - state.limits[_BEAM]
    for index in range(counters[_INSTANCES]):
        arc, template = state.instances[new, index, _ARC], state.instances[new, index, _TEMPLATE]
        count, length = state.instances[new, index, _COUNT], lexicon.first_rows[template + 1]
        if lexicon.first_rows[template] + state.instances[new, index, _LOW] + count < length:
            continue
        cell, end = state.instances[new, index, _OFFSET] + count - 1, counters[ENDS]
        score = state.scores[new, cell]
        if (score >= floor or _is_loop(graph)) and end < len(ends):
            lead = _reach(state, new, graph.arcs[arc, TARGET], score, end)
            if lead > -costs.lattice:
                ends[end, END_ARC], ends[end, END_TEMPLATE] = arc, template
                ends[end, END_START] = state.trails[new, cell, _ENTERED]
                ends[end, END_TIME] = counters[TIME] + 1
                ends[end, END_BEFORE] = state.trails[new, cell, _BEFORE]
                state.end_scores[end] = score
                counters[ENDS] += 1


@helper
def _is_loop(graph: Graph) -> bool:
    """The path at its one node is never dropped, since a phrase that is far ahead may yet fail."""
    return len(graph.final) == 1


@helper
def _follow_empty_arcs(graph: Graph, state: State, side: int) -> None:
    for place in range(state.counters[_NODES]):
        node = state.nodes[side, place]
        for arc in range(graph.first_arcs[node], graph.first_arcs[node + 1]):
            if graph.arcs[arc, WORD] != NO_WORD:
                break  # A node's empty arcs come first.
            score, end = state.node_scores[side, place], state.node_ends[side, place]
            _reach(state, side, graph.arcs[arc, TARGET], score, end)


@helper
def _reach(state: State, side: int, node: int, score: float, end: int) -> float:
    """Bring a path to a node. Return by how much it beats the best one that was there."""
    place, count = state.places[node], state.counters[_NODES]
    if place >= count or state.nodes[side, place] != node:
        if count == state.nodes.shape[1]:
            return DEAD
        state.places[node], state.nodes[side, count], place = count, node, count
        state.node_scores[side, place] = DEAD
        state.counters[_NODES] += 1
    lead = score - state.node_scores[side, place]
    if lead > 0:
        state.node_scores[side, place], state.node_ends[side, place] = score, end
        state.limits[_BEST] = max(state.limits[_BEST], score)
    return float(lead)
