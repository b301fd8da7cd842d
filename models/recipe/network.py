"""The encoder as PyTorch trains it, and its export to the layers that a model stores."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from avq.arrays import Floats
from avq.features.bands import encoder_inputs
from avq.features.encoder import PLAIN_NORMALISATION, SPEECH, Encoder, Layer
from models.recipe.hardware import FAST_TYPE
from models.recipe.recording import FRONT_END, STACK

CHANNELS = 128
DIMENSIONS = 64
TAPS = 3
# Each hidden layer's dilation, and the tap that it describes. Tap 1 looks one dilation ahead.
HIDDEN = ((1, 1), (1, 1), (2, 1), (3, 1), (5, 2), (2, 2), (1, 2))
LOOKAHEAD = sum(dilation * (TAPS - 1 - tap) for dilation, tap in HIDDEN)
LOOKBACK = sum(dilation * tap for dilation, tap in HIDDEN)
NORMALISATION = PLAIN_NORMALISATION._replace(peak_decay=0.046)  # 20 dB a second.
_INPUTS = STACK * NORMALISATION.inputs(FRONT_END.bands)


def network_inputs(powers: Floats) -> Floats:
    return encoder_inputs(powers, NORMALISATION).reshape(-1, _INPUTS)


class Network(nn.Module):
    """Residual dilated convolutions with batch normalisation."""

    def __init__(self, dtype: torch.dtype = FAST_TYPE) -> None:
        super().__init__()
        widths = [_INPUTS] + [CHANNELS] * (len(HIDDEN) - 1)
        # Kept as matrices, (outputs, taps * inputs), since Muon steps only those.
        self.hidden = nn.ParameterList(
            torch.randn(CHANNELS, TAPS * width) / (TAPS * width) ** 0.5 for width in widths
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(CHANNELS, momentum=0.02) for _ in HIDDEN)
        for norm in self.norms[1:]:
            nn.init.constant_(norm.weight, 0.5)
        self.output = nn.Linear(CHANNELS, DIMENSIONS - SPEECH)
        self._dtype = dtype

    def forward(self, inputs: Tensor) -> Tensor:
        """Return one output row for each input row."""
        x = functional.pad(inputs.to(self._dtype), (0, 0, LOOKBACK, LOOKAHEAD))
        for depth, (dilation, tap) in enumerate(HIDDEN):
            y = self.norms[depth](_convolve(x, self.hidden[depth].to(x.dtype), dilation)).relu_()
            x = x.narrow(0, tap * dilation, len(y)) + y if depth else y
        weight, bias = self.output.weight.to(x.dtype), self.output.bias.to(x.dtype)
        return functional.linear(x, weight, bias).float()

    @torch.no_grad()
    def export(self) -> Encoder:
        """Fold the batch normalisation into the weights."""
        layers = []
        for depth, (dilation, tap) in enumerate(HIDDEN):
            norm = self.norms[depth]
            scale = norm.weight / (norm.running_var + norm.eps).sqrt()
            weights = _array((self.hidden[depth].T * scale).unflatten(0, (TAPS, -1)))
            bias = _array(norm.bias - norm.running_mean * scale)
            layers.append(Layer(weights, bias, dilation, True, tap if depth else None))
        layers.append(Layer(_array(self.output.weight.T[None]), _array(self.output.bias)))
        return Encoder("encoder", FRONT_END, STACK, tuple(layers), LOOKAHEAD, NORMALISATION)


def _convolve(rows: Tensor, matrix: Tensor, dilation: int) -> Tensor:
    # An image one row high, with channels last, takes the fastest convolution on a CPU.
    image, weights = (
        x.permute(0, 3, 1, 2) for x in (rows[None, None], matrix.view(CHANNELS, 1, TAPS, -1))
    )
    return (
        functional.conv2d(image, weights, dilation=(1, dilation)).permute(0, 2, 3, 1).flatten(0, 2)
    )


def _array(tensor: Tensor) -> Floats:
    return np.array(tensor.detach().cpu().numpy(), order="C")
