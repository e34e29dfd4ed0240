"""What the process of one run does. Imports no torch, so that it starts as a command does."""

import contextlib
import os
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from a3c.run import train
from a3c.system import forkserver


class Order(NamedTuple):
    flags: dict[str, Any]
    output: Path
    resume: Path | None
    trains: bool
    scored: Path | None  # the run's log folder, if its model is to play fresh games


class Trained(NamedTuple):
    pass


class Done(NamedTuple):
    pass


def run(connection: Connection, order: Order) -> None:
    # Warnings and the env's own prints would tear the table.
    with open(order.output, "ab") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    try:
        if order.trains:
            train(resume=order.resume, **order.flags)
            connection.send(Trained())
        if order.scored:
            from a3c.experiments.scores import final_score

            code = {name: order.flags.get(name) for name in ("env", "encoder", "algo")}
            final_score(order.scored, workers=order.flags["workers"], **code)
    finally:
        forkserver.stop()
        with contextlib.suppress(OSError):
            sys.stdout.flush()
    connection.send(Done())
