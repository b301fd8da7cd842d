"""The server's metrics, kept in memory that its processes share.

No label comes from a caller, so every series has a fixed place, or its owner's next free one. Each
process writes one row with no lock, and a scrape adds the rows up. An observation costs a tenth
of one in prometheus_client's multiprocess mode, and a dead worker's counts stay in its row.
"""

import ctypes
import itertools
import multiprocessing
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from prometheus_client import ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from avq.server.errors import STATUS_NAMES

_LAG_BUCKETS = (0.00025, 0.0005, 0.001, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
_LATENCY_BUCKETS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.75, 1.0, 2.0)
_DRIFT_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0)
_RESULTS = ("ok", "failed")
MAX_NAMED_OWNERS = 1024  # For each process. Later ones are counted under the empty name.


class _OwnerRow(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char * 256), ("cells", ctypes.c_double * 3))


class Row(ctypes.Structure):
    """One process's share of the metrics."""

    _fields_ = (
        ("pid", ctypes.c_int),  # 0 while no process has the row.
        ("model", ctypes.c_char * 64),  # The identity of the model that new streams get.
        ("cells", ctypes.c_double * 128),
        ("owner_count", ctypes.c_int),
        ("owners", _OwnerRow * MAX_NAMED_OWNERS),
    )


def shared_row() -> Row:
    """A row that a spawned process can take as an argument."""
    row: Row = multiprocessing.get_context("spawn").RawValue(Row)
    return row


class Series:
    """Some cells of a row. A subclass says what they mean."""

    def __init__(self, name: str, description: str, cells: "memoryview[float]") -> None:
        self.name, self.description, self.cells = name, description, cells

    def family(self, totals: Sequence[float]) -> Metric:
        raise NotImplementedError


class Counter(Series):
    def add(self, amount: float = 1) -> None:
        self.cells[0] += amount

    def family(self, totals: Sequence[float]) -> Metric:
        return CounterMetricFamily(self.name, self.description, totals[0])


class Gauge(Series):
    def set(self, value: float) -> None:
        self.cells[0] = value

    def family(self, totals: Sequence[float]) -> Metric:
        return GaugeMetricFamily(self.name, self.description, totals[0])


class LabelledCounter(Series):
    label: str
    values: Sequence[str]

    def add(self, value: str) -> None:
        self.cells[self.values.index(value)] += 1

    def family(self, totals: Sequence[float]) -> Metric:
        family = CounterMetricFamily(self.name, self.description, labels=[self.label])
        for value, total in zip(self.values, totals, strict=True):
            family.add_metric([value], total)
        return family


class Histogram(Series):
    """The cells are a count for each bucket, one for all larger values, and the sum."""

    bounds: Sequence[float]

    def observe(self, value: float) -> None:
        self.cells[bisect_left(self.bounds, value)] += 1
        self.cells[-1] += value

    def family(self, totals: Sequence[float]) -> Metric:
        bounds = [*map(str, self.bounds), "+Inf"]
        buckets = list(zip(bounds, itertools.accumulate(totals[:-1]), strict=True))
        return HistogramMetricFamily(self.name, self.description, buckets, totals[-1])


class Usage:
    """What one owner has used."""

    def __init__(self, row: _OwnerRow) -> None:
        cells = memoryview(row.cells).cast("B").cast("d")
        self.calls = Counter("avq_owner_calls", "Calls that have ended.", cells[0:1])
        self.refusals = Counter("avq_owner_refusals", "Calls past a limit or quota.", cells[1:2])
        self.audio_seconds = Counter("avq_owner_audio_seconds", "Audio heard.", cells[2:3])


class Metrics:
    """Every series of one row."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self._free = memoryview(row.cells).cast("B").cast("d")
        self._usages = self.usages()  # A dead worker leaves its owners in the row.

        self.chunk_lag = self._histogram(
            "avq_chunk_lag_seconds", "From a live chunk's arrival to its events.", _LAG_BUCKETS
        )
        self.word_latency = self._histogram(
            "avq_word_latency_seconds", "Audio from a word's end to its event.", _LATENCY_BUCKETS
        )
        self.active_streams = self._gauge("avq_active_streams", "Open streams and files.")
        self.stream_capacity = self._gauge("avq_stream_capacity", "The most streams allowed.")
        self.workers = self._gauge("avq_workers", "Workers that are serving.")
        self.overloaded = self._gauge("avq_overloaded_workers", "Workers too busy for more.")
        self.second_look = self._gauge("avq_second_look_workers", "Workers with the second look.")
        self.streams = self._counter("avq_streams", "Streams and files admitted.")
        self.audio_seconds = self._counter("avq_audio_seconds", "Audio heard.")
        self.words = self._counter("avq_words", "Words accepted.")
        self.rejections = self._counter("avq_rejections", "Utterances rejected.")
        self.errors = self._labelled("avq_errors", "Calls that failed.", "code", STATUS_NAMES)
        self.reloads = self._labelled("avq_model_reloads", "Reloads on SIGHUP.", "result", _RESULTS)
        self.worker_restarts = self._counter("avq_worker_restarts", "Dead workers replaced.")
        self.adaptation_updates = self._counter(
            "avq_adaptation_updates", "Utterances, corrections and codebook moves learned."
        )
        self.profile_drift = self._histogram(
            "avq_profile_drift_ratio", "How far an adapting stream has moved.", _DRIFT_BUCKETS
        )
        self.profile_saves = self._labelled(
            "avq_profile_saves", "Attempts to store learning.", "result", _RESULTS
        )

    @property
    def series(self) -> list[Series]:
        return [value for value in vars(self).values() if isinstance(value, Series)]

    def usage(self, owner: str) -> Usage:
        """The counters of an owner from the tokens file, or of "" for all other callers."""
        if owner not in self._usages and self.row.owner_count < MAX_NAMED_OWNERS:
            row = self.row.owners[self.row.owner_count]
            row.name = owner.encode()
            self.row.owner_count += 1
            self._usages[owner] = Usage(row)
        return self._usages.get(owner) or self._usages[""]

    def usages(self) -> dict[str, Usage]:
        return {row.name.decode(): Usage(row) for row in self.row.owners[: self.row.owner_count]}

    def vacate(self) -> None:
        """Forget the state of a process that has ended, but not what it counted."""
        self.row.pid, self.row.model = 0, b""
        for series in self.series:
            if isinstance(series, Gauge):
                series.set(0)

    def _take(self, count: int) -> "memoryview[float]":
        taken, self._free = self._free[:count], self._free[count:]
        return taken

    def _counter(self, name: str, description: str) -> Counter:
        return Counter(name, description, self._take(1))

    def _gauge(self, name: str, description: str) -> Gauge:
        return Gauge(name, description, self._take(1))

    def _labelled(
        self, name: str, description: str, label: str, values: Sequence[str]
    ) -> LabelledCounter:
        counter = LabelledCounter(name, description, self._take(len(values)))
        counter.label, counter.values = label, values
        return counter

    def _histogram(self, name: str, description: str, bounds: Sequence[float]) -> Histogram:
        histogram = Histogram(name, description, self._take(len(bounds) + 2))
        histogram.bounds = bounds
        return histogram


class Totals(Collector):
    """The metrics of all processes, which are given by their `worker` label, as one set."""

    def __init__(self, processes: dict[str, Metrics]) -> None:
        self._processes = processes

    def collect(self) -> Iterator[Metric]:
        for copies in zip(*(each.series for each in self._processes.values()), strict=True):
            columns = zip(*(series.cells for series in copies), strict=True)
            yield copies[0].family([sum(column) for column in columns])

        models = GaugeMetricFamily("avq_model_info", "The model in service.", labels=["identity"])
        for identity in sorted({each.row.model for each in self._processes.values()} - {b""}):
            models.add_metric([identity.decode()], 1)
        yield models
        yield from self._owner_families()
        yield from self._process_families()

    def _owner_families(self) -> Iterator[Metric]:
        totals: dict[tuple[str, str], dict[str, float]] = {}
        for metrics in self._processes.values():
            for owner, usage in metrics.usages().items():
                for counter in vars(usage).values():
                    by_owner = totals.setdefault((counter.name, counter.description), {})
                    by_owner[owner] = by_owner.get(owner, 0) + counter.cells[0]
        for (name, description), by_owner in totals.items():
            family = CounterMetricFamily(name, description, labels=["owner"])
            for owner, total in by_owner.items():
                family.add_metric([owner], total)
            yield family

    def _process_families(self) -> list[Metric]:
        families: dict[str, Metric] = {}
        for worker, metrics in self._processes.items():
            pid = metrics.row.pid
            for own in ProcessCollector(pid=pid.__int__, registry=None).collect() if pid else ():
                family = families.setdefault(
                    own.name, Metric(own.name, own.documentation, own.type)
                )
                for sample in own.samples:
                    family.add_sample(sample.name, {"worker": worker}, sample.value)
        return list(families.values())
