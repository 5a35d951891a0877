"""Run the programs of an independent generator through `--autodetect --always-transform`, and compare what they print.

    python -m tests.fuzz.generators csmith FIRST_SEED COUNT
    python -m tests.fuzz.generators yarpgen FIRST_SEED COUNT

The generator must be on the PATH. The folder of a program that fails is kept.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import polygen

CSMITH_HEADERS = "/usr/include/csmith"
# Volatile data, unions, bit-fields and pointers in most loops would leave nothing to transform.
CSMITH_OPTIONS = [[], ["--no-volatiles", "--no-unions", "--no-bitfields", "--no-packed-struct"]]
CSMITH_OPTIONS.append([*CSMITH_OPTIONS[1], "--no-pointers", "--max-funcs", "3"])
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}


def generate(generator, seed, folder):
    """Returns the file to translate, and the other files of its program."""
    if generator == "csmith":
        command = ["csmith", "--seed", str(seed), "-o", "in.c", *CSMITH_OPTIONS[seed % len(CSMITH_OPTIONS)]]
    else:
        command = ["yarpgen", "--std=c", f"--seed={seed}", "--emit-pragmas=none", "--emit-align-attr=none"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return (folder / "in.c", []) if generator == "csmith" else (folder / "func.c", [folder / "driver.c"])


def output_of(files, folder, seconds):
    flags = ["-w", "-fopenmp", "-mcmodel=medium", "-I", CSMITH_HEADERS]
    subprocess.run(["cc", *flags, *files, "-o", folder / "program", "-lm"], check=True, capture_output=True)
    return subprocess.run(
        [folder / "program"], env=ENVIRONMENT, check=True, capture_output=True, timeout=seconds
    ).stdout


def try_program(generator, seed, folder):
    source, others = generate(generator, seed, folder)
    try:
        expected = output_of([source, *others], folder, seconds=1)
    except subprocess.SubprocessError:
        return "skipped: the original does not finish"
    options = polygen.Options(autodetect=True, always_transform=True, include_dirs=[CSMITH_HEADERS])
    translation = polygen.translate(source, options)
    translation.write(folder / "out.c")
    if "internal error" in str(translation.report):
        return "FAILED: an internal error"
    if all(loop["outcome"] != "transformed" for loop in translation.report["loops"]):
        return "no loop transformed"
    try:
        is_same = output_of([folder / "out.c", *others], folder, seconds=30) == expected
    except subprocess.SubprocessError:
        return "FAILED: the translation does not build or finish"
    return "a loop transformed, same output" if is_same else "FAILED: another output"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("generator", choices=["csmith", "yarpgen"])
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    arguments, outcomes = parser.parse_args(), Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        folder = Path(tempfile.mkdtemp(prefix=f"{arguments.generator}{seed}-"))
        outcome = try_program(arguments.generator, seed, folder)
        outcomes[outcome] += 1
        print(f"{seed}: {outcome}", folder if "FAILED" in outcome else "", flush=True)
        if "FAILED" not in outcome:
            shutil.rmtree(folder)
    print(*(f"{count:6} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    return any("FAILED" in outcome for outcome in outcomes)


if __name__ == "__main__":
    raise SystemExit(main())
