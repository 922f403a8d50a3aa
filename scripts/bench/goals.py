"""The goals of docs/performance.md, judged on one run's figures."""

import statistics
import subprocess
import tempfile
from pathlib import Path

Figures = dict[str, float]
# By workload, then by contender.
Table = dict[str, dict[str, Figures]]

FULL_SIZE = ("bert_mini", "efficientnet_b0", "lstm2", "mobilenet_v2", "resnet50")
MODELS = ("mlp_small", *FULL_SIZE)
MAX_LIBRARY_MB = 20


def stripped_megabytes(library: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        stripped = Path(folder, "stripped.so")
        subprocess.run(["strip", "-o", stripped, library], check=True)
        return stripped.stat().st_size / 1e6


def judge(table: Table, library: Path) -> bool:
    """Prints each goal with its result, and tells whether all are met."""

    def ratios(names: tuple[str, ...], peer: str, figure: str) -> list[float]:
        return [table[name][peer][figure] / table[name]["ours"][figure] for name in names]

    speeds = ratios(FULL_SIZE, "onnxruntime", "run_us")
    floors = [
        ("speed against ONNX Runtime, geometric mean", statistics.geometric_mean(speeds), 1.0),
        ("speed against ONNX Runtime, worst model", min(speeds), 0.85),
        ("small calls against TensorFlow, worst", min(ratios(("eager", "mlp_small"), "tensorflow", "run_us")), 5.0),
        ("first result against TensorFlow, worst", min(ratios(MODELS, "tensorflow", "first_ms")), 5.0),
        ("TensorFlow's peak memory against ours, worst", min(ratios(MODELS, "tensorflow", "peak_mb")), 2.0),
    ]
    results = [(f"{goal}: {value:.2f}x, at least {floor}x", value >= floor) for goal, value, floor in floors]
    size = stripped_megabytes(library)
    results.append((f"stripped library: {size:.1f} MB, at most {MAX_LIBRARY_MB} MB", size <= MAX_LIBRARY_MB))
    for text, is_met in results:
        print(f"{text}: {'met' if is_met else 'MISSED'}")
    return all(is_met for _, is_met in results)
