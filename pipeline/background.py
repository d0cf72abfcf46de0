"""This module runs work that the caller does not wait for."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    outcome = Future[T]()
    Thread(target=run, daemon=True).start()  # An executor's thread would keep the process from ending.
    return outcome


def meanwhile(call: Callable[[], T]) -> Generator[None, None, T]:
    """Runs a call in another thread, and yields until it has returned."""
    running = in_background(call)
    while not running.done():
        yield
    return running.result()
