"""The first blocks of a Whisper encoder in PyTorch, for hours of audio at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from avq.arrays import Floats
from avq.features.whisper_input import whisper_input
from models.recipe.hardware import DEVICE, FAST_TYPE

_HEAD_WIDTH = 64
_MAX_WINDOWS = 3000  # Whisper has positions for 30 s.
_BATCH_WINDOWS = 2000
_PREFIX = "model.encoder."


def hub_weights(name: str) -> dict[str, Tensor]:
    with safe_open(hf_hub_download(name, "model.safetensors"), "pt") as file:
        names = [key for key in file.keys() if key.startswith(_PREFIX)]  # noqa: SIM118
        return {key.removeprefix(_PREFIX): file.get_tensor(key) for key in names}


class Whisper:
    def __init__(
        self, weights: dict[str, Tensor], blocks: int, dtype: torch.dtype = FAST_TYPE
    ) -> None:
        self._weights = {name: value.to(DEVICE, dtype) for name, value in weights.items()}
        self._blocks, self._dtype = blocks, dtype

    def encode(self, clips: Sequence[Floats]) -> Iterator[tuple[int, Floats]]:
        """Yield the index of each clip of band powers, and its normalised frames, in any order."""
        # Clips of about one length share a batch, and the library keeps a kernel for each shape.
        lengths = [min(-(-len(clip) // 20) * 20, _MAX_WINDOWS) for clip in clips]
        for length in sorted(set(lengths)):
            alike = np.flatnonzero(np.equal(lengths, length))
            for batch in np.array_split(
                alike, min(-(-len(alike) * length // _BATCH_WINDOWS), len(alike))
            ):
                inputs = [whisper_input(clips[index][:length]) for index in batch]
                padded = np.stack(
                    [np.pad(x, ((0, length - len(x)), (0, 0)), "edge") for x in inputs]
                )
                for index, frames in zip(batch.tolist(), self.forward(padded), strict=True):
                    yield index, frames[: -(-len(clips[index]) // 2)]

    @torch.no_grad()
    def forward(self, inputs: Floats) -> Floats:
        """From (clips, windows, bands) of `whisper_input` to (clips, frames, width)."""
        x = torch.from_numpy(inputs).to(DEVICE, self._dtype).transpose(1, 2)
        x = functional.gelu(functional.conv1d(x, *self._layer("conv1"), padding=1))
        x = functional.gelu(functional.conv1d(x, *self._layer("conv2"), padding=1, stride=2))
        x = x.transpose(1, 2).contiguous() + self._weights["embed_positions.weight"][: x.shape[2]]
        for block in range(self._blocks):
            x = self._block(x, f"layers.{block}.")
        frames: Floats = functional.layer_norm(x.float(), x.shape[2:]).cpu().numpy()
        return frames

    def _block(self, x: Tensor, block: str) -> Tensor:
        def linear(y: Tensor, name: str) -> Tensor:
            return functional.linear(y, *self._layer(block + name))

        y = functional.layer_norm(x, x.shape[2:], *self._layer(block + "self_attn_layer_norm"))
        q, k, v = (
            linear(y, f"self_attn.{part}_proj").unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2)
            for part in "qkv"
        )
        attended = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = x + linear(attended, "self_attn.out_proj")
        y = functional.layer_norm(x, x.shape[2:], *self._layer(block + "final_layer_norm"))
        return x + linear(functional.gelu(linear(y, "fc1")), "fc2")

    def _layer(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")
