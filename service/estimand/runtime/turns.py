"""The order in which the express lane tries requests: each shape of request takes its turn.

A request's shape is its path and its body without the numbers, so what one program sends has one
shape, or a few. As with the flows of FQ-CoDel, a shape that had nothing waiting goes first, and
one that has had a turn goes last. So a flood waits behind itself, and others pass it.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from time import perf_counter

from estimand.runtime.worker import Job, Outcome, Worker

_NUMBERS_AND_SPACING = b"0123456789.-, \t\r\n"


@dataclass(slots=True)
class Ticket:
    job: Job
    result: asyncio.Future[Outcome | Worker | None]
    """The answer; or an ordinary worker to get it from; or None, to join the ordinary queue."""
    arrived: float = field(default_factory=perf_counter)
    shape: int = field(init=False)

    def __post_init__(self) -> None:
        self.shape = hash(
            (self.job.path, bytes(self.job.body).translate(None, _NUMBERS_AND_SPACING))
        )

    def settle(self, result: Outcome | Worker | None) -> None:
        if not self.result.done():
            self.result.set_result(result)


class Turns:
    def __init__(self) -> None:
        self._lines: OrderedDict[int, deque[Ticket]] = OrderedDict()
        """By shape, the next first. Each has its oldest ticket first, and none is empty."""

    def add(self, ticket: Ticket) -> None:
        self._line(ticket.shape).append(ticket)

    def take(self, most: int, passing_over: Container[int]) -> list[Ticket]:
        """The next tickets. `end_turn` takes back those that there was no time for."""
        taken: list[Ticket] = []
        for shape in [shape for shape in self._lines if shape not in passing_over]:
            taken += self._pop(shape, most - len(taken))
            if len(taken) == most:
                break
        return taken

    def end_turn(self, begun: Sequence[Ticket], not_begun: Sequence[Ticket]) -> None:
        for ticket in reversed(not_begun):
            self._line(ticket.shape).appendleft(ticket)
        for ticket in begun:
            if ticket.shape in self._lines:
                self._lines.move_to_end(ticket.shape)

    def take_oldest(self) -> Ticket | None:
        while self._lines:
            if taken := self._pop(min(self._lines, key=lambda s: self._lines[s][0].arrived), 1):
                return taken[0]
        return None

    def shorten(self, shape: int, most: int) -> list[Ticket]:
        """The oldest of a line, so that no more than `most` are left."""
        excess = len(self._lines.get(shape, ())) - most
        return self._pop(shape, excess) if excess > 0 else []

    def take_older_than(self, time: float) -> list[Ticket]:
        taken: list[Ticket] = []
        for shape, line in list(self._lines.items()):
            while line and line[0].arrived < time:
                taken += self._pop(shape, 1)
        return taken

    def _line(self, shape: int) -> deque[Ticket]:
        if shape not in self._lines:
            self._lines[shape] = deque()
            self._lines.move_to_end(shape, last=False)
        return self._lines[shape]

    def _pop(self, shape: int, most: int) -> list[Ticket]:
        """Tickets whose clients have left are dropped on the way."""
        line = self._lines[shape]
        popped: list[Ticket] = []
        while line and len(popped) < most:
            if not (ticket := line.popleft()).result.cancelled():
                popped.append(ticket)
        if not line:
            del self._lines[shape]
        return popped
