"""Run a step in a child process with a limit on its processor time.

isl cannot be interrupted, and its operation count bounds its time only loosely: one operation on
large integers can take a thousand times longer than usual. A child can always be stopped, and
whatever isl leaks in it is returned.
"""

import gc
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from typing import TypeVar

from polygen.common.context import OverBudget
from polygen.common.diagnostics import PolygenError

T = TypeVar("T")


def within(seconds: float, step: Callable[[], T]) -> T:
    """What `step` returns or raises, which must pickle; `OverBudget` if it takes longer."""
    readable, writable = os.pipe()
    child = os.fork()
    if child == 0:
        _run_and_exit(seconds, step, writable)
    os.close(writable)
    try:
        with os.fdopen(readable, "rb") as pipe:
            answer = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGPROF:
        raise OverBudget
    if status != 0:
        raise ChildProcessError(f"a step of the translation ended with status {status}")
    result: T
    result, error = pickle.loads(answer)
    if error:
        raise error
    return result


def _run_and_exit(seconds: float, step: Callable[[], object], writable: int) -> None:
    status = 1
    try:
        gc.freeze()  # a collection would write to every object, and so copy the parent's pages
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answer: tuple[object, Exception | None] = step(), None
        except Exception as error:
            portable = (
                error if isinstance(error, PolygenError | OverBudget | RecursionError) else RuntimeError(repr(error))
            )
            portable.add_note(traceback.format_exc())
            answer = None, portable
        with os.fdopen(writable, "wb") as pipe:
            pickle.dump(answer, pipe)
        status = 0
    finally:
        os._exit(status)
