"""The CUDA strategy. A nest runs wholly on the device, so that its arrays cross the link once, or stays as written.

`host.py` searches over launches, and `block.py` within a block whose threads cooperate. `parallel_kernels.py` has
the kernels whose threads are independent.
"""

import math
from collections.abc import Callable

from polygen.schedule.analysis.fusion import loop_paths
from polygen.schedule.analysis.workload import sample_sizes
from polygen.schedule.gpu.cost import GpuModel
from polygen.schedule.gpu.device_arrays import OnDevice, device_arrays_of
from polygen.schedule.gpu.host import LaunchSearch
from polygen.schedule.gpu.marks import GridLaunch
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.planning.machine import Gpu
from polygen.schedule.planning.problem import NotOffloadable, Plan, Problem
from polygen.schedule.transform.temporaries import place_temporaries
from polygen.scop.analysis.cuda_support import find_cuda_obstacle

# The values assumed for unknown sizes, by the depth of the nest. A GPU is for large problems.
_NOMINAL_SIZES = (1, 1 << 24, 1 << 13, 1 << 11, 1 << 9)
_USUAL_REPEATS = 32  # of a loop that data ends


def plan(problem: Problem, bands: list[Band], deepen: Callable[[Band], Band], gpu: Gpu) -> Plan:
    try:
        return _offload(problem, bands, deepen, gpu)
    except NotOffloadable as why:
        return Plan(None, 0, [f"the loops at line {problem.scop.span.line} stay on the host: {why}"])


def _offload(problem: Problem, bands: list[Band], deepen: Callable[[Band], Band], gpu: Gpu) -> Plan:
    scop = problem.scop
    for statement in scop.statements:
        if why := find_cuda_obstacle(statement.body):
            raise NotOffloadable(why)
    copies = device_arrays_of(scop)
    deepest = tree.deepest_of(scop.statements)
    (sizes,) = sample_sizes(problem, [_NOMINAL_SIZES[min(deepest[0].depth, len(_NOMINAL_SIZES) - 1)]])
    model = GpuModel(gpu, sizes)
    best = LaunchSearch(problem, model, deepen).search(bands, ScheduleContext(problem.dependences.all))
    runs = _USUAL_REPEATS if scop.repetition else 1  # that share the setup and the copies
    link, setup = gpu.link_bytes_per_second * runs, gpu.setup_seconds / runs + gpu.launch_seconds * (runs > 1)
    moves = [(elements, copy.array.element.size / link) for copy in copies for elements in copy.moved]
    with_copies = best.seconds + setup + sum(model.volume(elements) * each for elements, each in moves)
    problem.decisions.modelled_time = with_copies, [sizes]
    if not problem.always_transform:
        on_host = sum(model.visits([s], loops) * model.host_seconds(s) for s, loops in loop_paths(bands).items())
        if best.seconds > on_host:
            raise NotOffloadable("they have too little parallel work for each launch")
        if with_copies > on_host:
            raise NotOffloadable("moving their data would take longer than computing")

    built = best.build(tree.start_tree(scop)).get_schedule()
    top = place_temporaries(built, scop, problem.dependences).get_root().child(0)
    schedule = tree.insert_mark(top, OnDevice(copies)).get_schedule()
    if problem.always_transform:
        return Plan(schedule, 0)
    unit = max(map(model.host_seconds, deepest))
    costs = [*((grid.launches, gpu.launch_seconds) for grid in tree.marks_in(schedule, GridLaunch)), *moves]
    in_instances = tuple((points, seconds / unit) for points, seconds in costs)
    return Plan(schedule, math.ceil(setup / unit), costs=in_instances)
