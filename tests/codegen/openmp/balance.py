"""Count the work that generated code gives each thread, for more threads than this computer can time."""

import heapq
import re
from collections import defaultdict

from tests.support import run

# A task counts as a chunk. A step ends where the threads wait for each other.
COUNTERS = r"""
int printf(const char *, ...), omp_get_thread_num(void);
static __thread long work_, step_;
#define END_CHUNK(a, b) (printf("chunk %ld %d %ld %ld %ld\n", step_, omp_get_thread_num(), (long)(a), (long)(b), work_), work_ = 0)
"""


def _at_end_of_block(lines, start, text):
    """Add a statement to the block that opens at a line, or on the next."""
    margin = re.match(" *", lines[start])[0]
    end = next(k for k in range(start, len(lines)) if lines[k] == margin + "}")
    lines[end] = f"{text} }}"


def instrument(code, stores):
    """Count the statements that start like the pattern `stores`, and all the lanes of a micro-kernel, by chunk."""
    code = re.sub(r"(?m)^#line.*\n|^ *#pragma omp simd.*\n", "", code)
    code = re.sub(rf"(?m)^( +)((?:{stores})[^=\n]*=)", r"\1work_++, \2", code)
    code = re.sub(
        r"(?s)register tile of (\d+) x (\d+) .*?const long steps = .*?;", r"\g<0> work_ += \1 * \2 * steps;", code
    )
    code = re.sub(r"polygen_start_step\(&was_shared", r"step_++, \g<0>", code)
    lines = code.splitlines()
    for k, line in enumerate(lines):
        if "for (long chunk = " in line:
            _at_end_of_block(lines, k, "END_CHUNK(chunk, 0);")
        elif task := re.search(r"omp task .*?\(\((\w+) - (\w+)\)", line.replace("[(", "((")):
            _at_end_of_block(lines, k, f"END_CHUNK({task[1]}, {task[2]});")
    return COUNTERS + "\n".join(lines)


def _deal(chunks, threads):
    """The time that threads take if each gets the next chunk when it is free."""
    free = [0] * threads
    for *_, work in sorted(chunks, key=lambda chunk: chunk[1]):
        heapq.heapreplace(free, free[0] + work)
    return max(free)


def _as_run(chunks, threads):
    totals = defaultdict(int)
    for thread, *_, work in chunks:
        totals[thread] += work
    return max(totals.values())


def _as_tasks(chunks, threads):
    """The same for a wavefront's tasks, each of which waits for its row, its column and its diagonal."""
    free, done = [0] * threads, defaultdict(int)
    for _, wave, column, work in sorted(chunks, key=lambda chunk: chunk[1:3]):
        lines = list(enumerate((wave - column, column, wave - 2 * column)))
        ready = max(done[line] for line in lines)
        thread = min(range(threads), key=lambda k: (max(free[k], ready), -free[k]))
        free[thread] = max(free[thread], ready) + work
        done.update(dict.fromkeys(lines, free[thread]))
    return max(free)


class CountedProgram:
    """A translation with one nest, built to count. It does not compute the nest's results reliably."""

    def __init__(self, translated, stores):
        source, self._program = translated.path.with_name("counted.c"), translated.path.with_name("counted")
        source.write_text(instrument(translated.code, stores))
        run(["gcc", "-O1", "-fopenmp", "-w", source, "-o", self._program, "-lm"])
        body = translated.body
        self._makespan = _as_tasks if "omp task" in body else _deal if "schedule(dynamic)" in body else _as_run

    def count(self, sizes, threads):
        """Return all the work, and the share of the threads' time that it fills."""
        steps = defaultdict(list)
        for line in run([self._program, *sizes], OMP_NUM_THREADS=str(threads)).splitlines():
            if line.startswith("chunk"):
                step, *chunk = map(int, line.split()[1:])
                steps[step].append(chunk)
        work = sum(chunk[-1] for chunks in steps.values() for chunk in chunks)
        return work, work / (threads * sum(self._makespan(chunks, threads) for chunks in steps.values()))
