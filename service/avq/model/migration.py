"""A small network that translates one shipped encoder's vectors into another's.

It carries over what was stored without band powers: words of format 1, and what profiles learned.
"""

import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from avq.arrays import Floats
from avq.features.encoder import short_hash, unit_length
from avq.model.archive import Archive, in_eight_bits, names, number, pack
from avq.model.file import shipped_model_path

SHIFTS = (-6, -4, -2, -1, 0, 1, 2, 4, 6)  # The frames that it reads, around the one it translates.


@dataclass(frozen=True, eq=False)
class Migration:
    layers: tuple[Floats, ...]  # The last row of each is its bias. ReLUs lie between them.
    slack: float  # Real speech scores this much lower against a translated template.
    shipped_templates: tuple[str, ...]  # Their fingerprints, in the model that it translates from.

    def translate(self, vectors: Floats) -> Floats:
        x = with_context(vectors)
        for layer in self.layers[:-1]:
            x = np.maximum(x @ layer[:-1] + layer[-1], 0)
        return unit_length(x @ self.layers[-1][:-1] + self.layers[-1][-1])

    def to_bytes(self) -> bytes:
        manifest = {
            "layers": len(self.layers),
            "slack": self.slack,
            "shipped": self.shipped_templates,
        }
        return pack(manifest, {f"layer_{i}": in_eight_bits(x) for i, x in enumerate(self.layers)})


def with_context(vectors: Floats) -> Floats:
    """Lay each frame's neighbours beside it. Those beyond either end are zero."""
    reach = max(SHIFTS)
    padded = np.pad(vectors, ((reach, reach), (0, 0)))
    return np.hstack([padded[reach + shift :][: len(vectors)] for shift in SHIFTS])


def fingerprint(template: Floats) -> str:
    return short_hash("", [template])


def migration_path(source: str, target: str) -> Path:
    return shipped_model_path().with_name("migrations") / f"{source}-{target}.npz"


def find_migration(source: str, target: str) -> Migration | None:
    """Return the one between the encoders with these identities, if avq has it."""
    # An identity may come from a stored profile, so it is compared and never made into a path.
    for path in migration_path("", "").parent.glob("*.npz"):
        if path.stem == f"{source}-{target}":
            return _read(path)
    return None


@cache
def _read(path: Path) -> Migration:
    with zipfile.ZipFile(path) as file:
        archive = Archive(file)
        manifest = archive.manifest()
        layers = tuple(archive.floats(f"layer_{index}") for index in range(manifest["layers"]))
    return Migration(layers, number(manifest["slack"]), names(manifest["shipped"]))
