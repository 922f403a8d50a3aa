#!/usr/bin/env python3
"""Tests and times Runnel on a GPU. Run the copy in a kit from pack.py; it needs only numpy.

The conformance cases come first, then the models against our CPU path, then compute-sanitizer,
then the times beside PyTorch. A stage that lacks its tool is reported as skipped. The exit status
is 0 only if every stage passed.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parent
RUNNEL = KIT / "bin/runnel"
# TensorFlow recorded its answers in full precision.
EXACT = {"NVIDIA_TF32_OVERRIDE": "0"}
MAX_DIFFERENCE = 1e-3
# The goals, as shares of PyTorch's time: below it for one example, and near it for a batch.
GOAL_FOR_ONE, GOAL_FOR_BATCH = 1.0, 1.25


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def run(command: list[object], variables: dict[str, str] | None = None, capture: bool = False) -> str:
    words = [str(word) for word in command]
    settings = {"RUNNEL_CUDA": "1", "TF_FORCE_GPU_ALLOW_GROWTH": "true", "PYTHONDONTWRITEBYTECODE": "1"}
    environment = os.environ | settings | (variables or {})
    done = subprocess.run(words, env=environment, stdout=subprocess.PIPE if capture else None, text=True, check=False)
    if done.returncode:
        raise Failed(f"`{' '.join(words)}` ended with status {done.returncode}")
    return done.stdout or ""


def measure(script: str, *arguments: object, variables: dict[str, str] | None = None) -> Any:
    return json.loads(run([sys.executable, KIT / script, *arguments], variables, capture=True))


def cases(only: str | None) -> list[object]:
    return [RUNNEL, "check", "--cases", KIT / "conformance", "--timeout", 600, *(["--only", only] if only else [])]


def conformance(args: argparse.Namespace) -> None:
    run(cases(args.only), EXACT)


def agreement(args: argparse.Namespace) -> None:
    wrong = []
    for name in args.models:
        for batch in args.batches:
            report = measure("with_runnel.py", name, batch, "--compare", variables=EXACT | {"RUNNEL_CUDA_LOG_FALLBACKS": "1"})
            on_gpu, on_host = sum(report["ops"].get("GPU:0", {}).values()), report["ops"].get("CPU:0", {})
            print(f"{name} at {batch}: differs by {report['difference']:.1e}; {on_gpu} ops on the GPU; host: {on_host}")
            if not (report["difference"] <= MAX_DIFFERENCE and on_gpu):
                wrong.append(f"{name} at {batch}")
    if wrong:
        raise Failed(f"not on the GPU, or further than {MAX_DIFFERENCE} from the CPU: {', '.join(wrong)}")


def sanitizer(args: argparse.Namespace) -> None:
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        raise Skipped("compute-sanitizer is not installed")

    def check(tool: str, command: list[object]) -> None:
        # A pool would hide an overrun from one tensor into the next.
        variables = {"TF_GPU_ALLOCATOR": "cuda_malloc"} | (EXACT if command[0] == RUNNEL else {})
        run([program, "--tool", tool, "--target-processes", "all", "--error-exitcode", 1, *command], variables)

    check("memcheck", cases(args.only or "keras"))
    for name in args.models:
        for tool in ("memcheck", "racecheck", "synccheck"):
            check(tool, [sys.executable, KIT / "with_runnel.py", name, 1])


def speed(args: argparse.Namespace) -> None:
    has_torch = importlib.util.find_spec("torch") is not None
    peer = ["--device", args.torch_device, "--seconds", args.seconds]
    peak = measure("with_torch.py", "ceilings", 1, *peer) if has_torch else None
    if peak:
        print(f"Ceilings: {peak['bytes_per_second'] / 1e9:.0f} GB/s, {peak['operations_per_second'] / 1e12:.2f} TFLOP/s")
    print("| Model | Batch | Runnel, ms | With TF32, differs by | PyTorch, ms | Ratio | Bandwidth, ms | Arithmetic, ms |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    missed = []
    for name in args.models:
        for batch in args.batches:
            ours = measure("with_runnel.py", name, batch, "--seconds", args.seconds, "--compare")
            cells = [name, str(batch), f"{ours['seconds'] * 1e3:.3f}", f"{ours['difference']:.1e}"]
            if peak:
                theirs = measure("with_torch.py", name, batch, *peer)
                ratio = ours["seconds"] / theirs["seconds"]
                floors = [theirs[kind] / peak[f"{kind}_per_second"] * 1e3 for kind in ("bytes", "operations")]
                cells += [f"{theirs['seconds'] * 1e3:.3f}", f"{ratio:.2f}", *(f"{floor:.4f}" for floor in floors)]
                if ratio > (GOAL_FOR_ONE if batch == 1 else GOAL_FOR_BATCH):
                    missed.append(f"{name} at {batch}")
            print(f"| {' | '.join(cells)} |")
    if not has_torch:
        raise Skipped("PyTorch is not installed, so there is nothing to compare with")
    if missed:
        raise Failed(f"slower than the goal: {', '.join(missed)}")


STAGES: dict[str, Callable[[argparse.Namespace], None]] = {
    stage.__name__: stage for stage in (conformance, agreement, sanitizer, speed)
}


def main() -> None:
    models = sorted(path.stem for path in KIT.glob("models/*.json"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=list(STAGES), default=list(STAGES))
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--only", metavar="TEXT", help="only the conformance cases with this in their names")
    parser.add_argument("--seconds", type=float, default=1, help="how long to time each model")
    parser.add_argument("--torch-device", default="cuda", help="`cpu` tries this script without a GPU")
    args = parser.parse_args()
    if not models:
        parser.error("this folder is not a kit; make one with pack.py")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    run([RUNNEL, "devices"])
    if all(gpu["problem"] for gpu in json.loads(run([RUNNEL, "devices", "--json"], capture=True))["gpus"]):
        raise SystemExit("error: there is no GPU that Runnel can use")
    outcomes = {}
    for name in args.stages:
        print(f"\n== {name}")
        try:
            STAGES[name](args)
            outcomes[name] = "passed"
        except (Failed, Skipped) as why:
            outcomes[name] = f"{type(why).__name__.lower()}: {why}"
    print("", *(f"{name:<12} {outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit(any(outcome != "passed" for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
