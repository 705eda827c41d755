"""Runs calls in their order, several at once, and ends cleanly whatever stops it."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, redirect_stdout
from typing import Generic, TypeVar

from gvss_cli.running.budget import Budget, Halted

Task = TypeVar("Task")


class Workers(Generic[Task]):
    def __init__(
        self,
        pool: ThreadPoolExecutor,
        size: int,
        budget: Budget,
        work: Callable[[Task], None],
        tasks: Iterable[Task],
    ) -> None:
        self._pool, self._size, self._budget, self._work = pool, size, budget, work
        self._waiting = deque(tasks)
        self._begun: dict[Future[None], Task] = {}

    @property
    def left(self) -> int:
        return len(self._waiting) + len(self._begun)

    def step(self) -> bool:
        """Waits for one task to end. False once there are none, or no money for them."""
        # A second round is queued, so that the workers go on while the caller looks at the results.
        while self._waiting and len(self._begun) < 2 * self._size and not self._budget.is_used_up:
            task = self._waiting.popleft()
            self._begun[self._pool.submit(self._do, task)] = task
        ended = wait(self._begun, return_when=FIRST_COMPLETED).done
        for future in ended:
            del self._begun[future]
            future.result()
        return bool(ended)

    def pause(self, is_wanted: Callable[[Task], bool]) -> None:
        """Lets the calls in flight end, and takes back the tasks that have not begun, but for the wanted ones."""
        self._waiting.extendleft([task for future, task in reversed(self._begun.items()) if future.cancel()])
        for future in self._begun:
            if not future.cancelled():
                future.result()
        self._begun.clear()
        wanted = []
        while self._waiting and is_wanted(self._waiting[0]):
            wanted.append(self._waiting.popleft())
        list(self._pool.map(self._do, wanted))

    def _do(self, task: Task) -> None:
        try:
            self._work(task)
        except Halted:
            pass
        except BaseException:
            self._budget.halt.set()
            raise


@contextmanager
def working_on(
    tasks: Iterable[Task], work: Callable[[Task], None], budget: Budget, concurrency: int
) -> Iterator[Workers[Task]]:
    pool = ThreadPoolExecutor(concurrency)
    # What a user's function prints must not get into a result that is read as JSON.
    with redirect_stdout(sys.stderr):
        try:
            yield Workers(pool, concurrency, budget, work, tasks)
        except BaseException:
            budget.halt.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
