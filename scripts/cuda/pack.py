#!/usr/bin/env python3
"""Packs all that prove.py needs into one folder, small enough to carry to a machine with a GPU."""

import argparse
import shutil
from pathlib import Path

from skeleton import strip

HERE = Path(__file__).resolve().parent
MAX_BYTES = 64 << 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="a folder from `cargo xtask install`")
    parser.add_argument("zoo", type=Path, help="a folder from tests/zoo/zoo.py")
    parser.add_argument("kit", type=Path, help="the folder to create")
    args = parser.parse_args()

    for file in ("bin/runnel", "lib/libtensorflow.so"):
        (args.kit / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(args.prefix / file, args.kit / file)
    for script in HERE.glob("*.py"):
        shutil.copy(script, args.kit)
    shutil.copytree(HERE / "../../tests/conformance", args.kit / "conformance", dirs_exist_ok=True)
    (args.kit / "models").mkdir(exist_ok=True)
    for description in sorted(args.zoo.glob("*.json")):
        strip(args.zoo, description.stem, args.kit / "models")

    size = sum(file.stat().st_size for file in args.kit.rglob("*") if file.is_file())
    print(f"{args.kit}: {size / 2**20:.1f} MiB")
    if size > MAX_BYTES:
        raise SystemExit("error: that is over 64 MiB; pack a release build")


if __name__ == "__main__":
    main()
