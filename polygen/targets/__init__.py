"""The targets by name. docs/internals/adding-a-target.md says what a target consists of."""

from polygen.common.diagnostics import PolygenError
from polygen.common.options import Options
from polygen.targets.cuda import Cuda
from polygen.targets.openmp import OpenMp
from polygen.targets.sunway import Sunway
from polygen.targets.target import Target, companion_path, files_at

__all__ = ["TARGETS", "Target", "companion_path", "files_at", "target_of"]

TARGETS: dict[str, type[Target]] = {"openmp": OpenMp, "cuda": Cuda, "sw26010pro": Sunway, "sw26010": Sunway}


def target_of(options: Options) -> Target:
    """The target that the options name, on their machine. To translate, it also has to `prepare` for a file."""
    if options.target not in TARGETS:
        message, advice = f"there is no target {options.target!r}", f"the targets are {', '.join(TARGETS)}"
        file = options.machine_file
        raise file.error("target", message, advice) if file else PolygenError(message, help=advice)
    return TARGETS[options.target](options)
