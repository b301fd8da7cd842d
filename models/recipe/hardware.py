"""Where PyTorch works, and the number type in which it multiplies fastest there."""

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_HAS_BFLOAT16 = DEVICE.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
FAST_TYPE = torch.bfloat16 if _HAS_BFLOAT16 else torch.float32
