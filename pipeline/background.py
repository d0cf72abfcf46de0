"""This module runs work that the caller does not wait for."""

from collections.abc import Callable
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
