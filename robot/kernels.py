"""Hot loops, compiled by numba and cached on disk.

numba itself loads at the first call. Every process of a run imports every node, to check the wiring, and those that
run no kernel are spared its 60 MB and half a second.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any


class kernel:
    """A decorator. Never use fastmath: it makes the bits depend on which process compiled the kernel."""

    _inline = "never"

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)

    @cached_property
    def _compiled(self) -> Any:
        from numba import njit

        return njit(cache=True, nogil=True, inline=self._inline)(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        """How numba sees it, when one kernel calls another."""
        return self._compiled._numba_type_


class inlined(kernel):
    """A small kernel whose code is put into each one that calls it."""

    _inline = "always"

    @property
    def targetoptions(self) -> dict[str, Any]:
        """With `py_func`, what numba looks for on a function that it may inline."""
        return self._compiled.targetoptions
