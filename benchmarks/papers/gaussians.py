"""Kong and Kosko's section IV: centroid estimation and classification on Gaussian clusters."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from avq.evaluation.plots import new_figure
from avq.vq import DCL, SCL1, SCL2, LinearGain, Quantizer, bipolar
from benchmarks.papers.page import is_below, picture, section, spread, verdicts
from benchmarks.report import markdown_table

Array = NDArray[np.floating]

SEEDS = 20
SAMPLES = 2000
GAIN = LinearGain(0.1, SAMPLES)
CENTROIDS = np.array([[-20, 20], [20, 20], [20, -20], [-20, -20]], float)
STEEPNESS = 1.0  # The paper gives none.
STRIDE = 5  # Samples between looks at the prototypes.
ARRIVED = 0.15  # Of a centroid's distance from the origin.
SETTLED = 200  # The paper measures wandering after this many samples.
PULSE, ACTIVATION, SIGNAL = "DCL (pulse)", "DCL (activation)", "DCL (signal)"
RULES: dict[str, Callable[..., Quantizer]] = {
    PULSE: DCL,
    ACTIVATION: partial(DCL, velocity="activation"),
    SIGNAL: partial(DCL, velocity="signal"),
    "SCL1": SCL1,
}
CLASSIFIERS = "DCL", "SCL1", "SCL2", "SCL2 after SCL1"


def fit_classifier(rule: str, samples: Array, labels: NDArray[np.int64]) -> Quantizer:
    """Fit one of CLASSIFIERS. The first samples, one of each class, become its prototypes."""
    classes = labels.max() + 1
    start, names, rest = samples[:classes], labels[:classes], (samples[classes:], labels[classes:])
    if rule == "SCL2 after SCL1":
        start = SCL1(start, labels=names).fit(*rest).prototypes_
    return {"DCL": DCL, "SCL1": SCL1}.get(rule, SCL2)(start, labels=names).fit(*rest)


def convergence() -> str:
    """Figures 2 to 5."""
    figure = new_figure(8, 2.2)
    panels = iter(figure.subplots(1, 4))
    steps: dict[tuple[str, float | None], list[float]] = {}
    for steepness in (STEEPNESS, None):
        goals = CENTROIDS if steepness is None else np.sign(CENTROIDS)
        for name in RULES:
            trails = [_trail(name, seed, 121, 600, steepness, 0.1) for seed in range(SEEDS)]
            gaps = np.linalg.norm(np.array(trails)[:, :, None] - goals[:, None], axis=4).min(3)
            near = gaps < ARRIVED * np.linalg.norm(goals[0])
            near[:, -1] = True
            steps[name, steepness] = STRIDE * near.argmax(1).mean(1)
            if name in (PULSE, "SCL1"):
                axes = next(panels)
                axes.plot(trails[0][..., 0], trails[0][..., 1], ".-", markersize=2, linewidth=0.5)
                axes.plot(*goals.T, "k+")
                axes.set_title(f"{name.split()[0]}, {'bipolar' if steepness else 'linear'}")
    rows = [
        [name, spread(steps[name, STEEPNESS], 0), spread(steps[name, None], 0)] for name in RULES
    ]
    claims = {
        f"with bipolar inputs, {name} converges faster than SCL1": is_below(
            steps[name, STEEPNESS], steps["SCL1", STEEPNESS]
        )
        for name in (PULSE, ACTIVATION, SIGNAL)
    }
    claims["with linear inputs, some form of DCL is as fast as SCL1"] = not all(
        is_below(steps["SCL1", None], steps[name, None]) for name in (PULSE, ACTIVATION, SIGNAL)
    )
    return section(
        markdown_table(["Samples until arrival", "Bipolar inputs", "Linear inputs"], rows),
        picture(figure, "convergence", "Prototypes moving to the four centroids"),
        verdicts(claims),
    )


def wandering() -> str:
    """Figure 6, and its mean squared errors."""
    figure = new_figure(8, 2.2)
    panels = figure.subplots(1, 2)
    errors = {}
    for variance in (25, 121):
        for name in RULES:
            trails = np.array([_trail(name, seed, variance, SAMPLES) for seed in range(SEEDS)])
            settled = trails[:, SETTLED // STRIDE :, 0]
            errors[name, variance] = np.square(settled - CENTROIDS[0]).sum(2).mean(1)
            if variance == 121 and name in (PULSE, "SCL1"):
                for axis, axes in enumerate(panels):
                    times = np.arange(SETTLED, SAMPLES + 1, STRIDE)
                    axes.plot(times, settled[0, :, axis], linewidth=0.8, label=name)
                    axes.axhline(CENTROIDS[0, axis], color="black", linewidth=0.5)
                    axes.set(xlabel="samples", ylabel=f"m{axis + 1}")
    panels[0].legend(fontsize=8)
    rows = [["Paper: DCL", 0.48, 4], ["Paper: SCL1", 1.48, 7.11]]
    rows += [
        [name, *(spread(errors[name, variance], 2) for variance in (25, 121))] for name in RULES
    ]
    claims = {
        f"at variance {variance}, {name} wanders less than SCL1": is_below(
            errors[name, variance], errors["SCL1", variance]
        )
        for variance in (25, 121)
        for name in (PULSE, ACTIVATION)
    }
    claims["at variance 25, some form of DCL has a third of SCL1's error, as in the paper"] = any(
        errors[name, 25].mean() < errors["SCL1", 25].mean() * 0.48 / 1.48 for name in RULES
    )
    return section(
        markdown_table(["Mean squared error", "Variance 25", "Variance 121"], rows),
        picture(figure, "wandering", "The two components of the prototype at (-20, 20)"),
        verdicts(claims),
    )


def two_classes() -> str:
    """Figure 7."""
    variances = range(20, 301, 20)
    figure = new_figure(8, 2.4)
    rows, gaps = [], dict.fromkeys(CLASSIFIERS[1:], 0.0)
    for axes, (case, ratio) in zip(
        figure.subplots(1, 2, sharey=True), {"Equal": 1, "Unequal": 2}.items(), strict=True
    ):
        errors = {
            name: np.array(
                [[_error(name, v, ratio, seed) for seed in range(SEEDS)] for v in variances]
            )
            for name in CLASSIFIERS
        }
        for name, percents in errors.items():
            axes.plot(variances, percents.mean(1), label=name)
        axes.set(title=f"{case} variances", xlabel="variance of the first class", ylabel="error, %")
        axes.legend(fontsize=8)
        for variance in (100, 300):
            cells = [spread(percents[variances.index(variance)]) for percents in errors.values()]
            rows.append([f"{variance} and {ratio * variance}", *cells])
        for name in gaps:
            gaps[name] = max(gaps[name], np.abs((errors["DCL"] - errors[name]).mean(1)).max())
    claims = {
        f"DCL, without labels, stays within a point of {name} (the largest gap is {gap:.1f})": gap
        < 1
        for name, gap in gaps.items()
    }
    return section(
        markdown_table(["Error in %, at variances", *CLASSIFIERS], rows),
        picture(figure, "two-classes", "Error against variance"),
        verdicts(claims),
    )


def _trail(
    rule: str,
    seed: int,
    variance: float,
    count: int,
    steepness: float | None = None,
    start: float = 1,
) -> Array:
    """Return the prototypes every STRIDE samples. They begin as `start` times a sample each."""
    random = np.random.default_rng(seed)
    first = random.normal(CENTROIDS, np.sqrt(variance))
    # A stray sample from another quadrant would give its prototype the wrong class.
    first = np.copysign(first, CENTROIDS)
    first = start * (first if steepness is None else bipolar(first, steepness))
    labels = random.integers(4, size=count)
    samples = random.normal(CENTROIDS[labels], np.sqrt(variance))
    quantizer = RULES[rule](first, labels=range(4), gain=GAIN, steepness=steepness)
    trail = [first]
    for at in range(0, count, STRIDE):
        quantizer.partial_fit(samples[at : at + STRIDE], labels[at : at + STRIDE])
        trail.append(quantizer.prototypes_.copy())
    return np.array(trail)


def _error(rule: str, variance: float, ratio: float, seed: int) -> float:
    random = np.random.default_rng(seed)

    def draw(each: int) -> tuple[Array, NDArray[np.int64]]:
        labels = np.arange(2 * each) % 2
        deviations = np.sqrt([[variance], [ratio * variance]])
        return random.normal(np.array([[-20, 0], [20, 0]])[labels], deviations[labels]), labels

    return 100 * (1 - fit_classifier(rule, *draw(501)).score(*draw(1000)))
