#!/usr/bin/env python3
"""Times one model in eager PyTorch, or measures the device's ceilings, and prints one JSON object."""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from timing import median_seconds
from torch import nn
from torch_models import MODELS

KIT = Path(__file__).resolve().parent


def ceilings(device: str, seconds: float) -> dict[str, float]:
    """The bytes that a large copy moves in a second, and the operations of a large product."""
    size, copies = (8192, 20) if device == "cuda" else (512, 2)
    a, b, c = (torch.randn(size, size, device=device) for _ in range(3))
    copying = median_seconds(lambda: [c.copy_(a) for _ in range(copies)][-1][0, 0].item(), seconds)
    multiplying = median_seconds(lambda: torch.mm(a, b, out=c)[0, 0].item(), seconds)
    return {"bytes_per_second": 2 * a.nbytes * copies / copying, "operations_per_second": 2 * size**3 / multiplying}


def least_work(model: Any, x: Any) -> dict[str, int]:
    """The operations of the model's products, and the bytes of their weights and results."""
    work = {"operations": 0, "bytes": x.nbytes}

    def count(layer: Any, _: Any, output: Any) -> None:
        output = output[0] if isinstance(output, tuple) else output
        weights = sum(weight.numel() for weight in layer.parameters(recurse=True) if weight.ndim > 1)
        uses = output.numel() // output.shape[1 if isinstance(layer, nn.Conv2d) else -1]
        work["operations"] += 2 * weights * uses
        if isinstance(layer, nn.MultiheadAttention):
            work["operations"] += 4 * output.numel() * output.shape[1]
        work["bytes"] += 4 * weights + output.nbytes

    kinds = (nn.Conv2d, nn.Linear, nn.LSTM, nn.MultiheadAttention)
    hooks = [layer.register_forward_hook(count) for layer in model.modules() if isinstance(layer, kinds)]
    model(x)
    for hook in hooks:
        hook.remove()
    return work


def time_model(name: str, batch: int, device: str, seconds: float) -> dict[str, float]:
    """Like a session's run, each call takes its input from the host and leaves its result there."""
    given = json.loads((KIT / "models" / f"{name}.json").read_text())["input"]
    shape, model = [batch, *given["shape"][1:]], MODELS[name]().to(device).eval()
    x = torch.randint(1, 1000, shape, dtype=torch.int32) if given["dtype"] == "int32" else torch.randn(shape)
    with torch.inference_mode():
        work = least_work(model, x.to(device))
        return {**work, "seconds": median_seconds(lambda: model(x.to(device)).cpu(), seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=[*MODELS, "ceilings"])
    parser.add_argument("batch", type=int)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=1)
    args = parser.parse_args()
    # As Runnel and TensorFlow do by default.
    torch.set_float32_matmul_precision("high" if args.device == "cuda" else "highest")
    torch.backends.cudnn.benchmark = True
    if args.model == "ceilings":
        print(json.dumps(ceilings(args.device, args.seconds)))
    else:
        print(json.dumps(time_model(args.model, args.batch, args.device, args.seconds)))


if __name__ == "__main__":
    main()
