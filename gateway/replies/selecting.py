"""A caller's JMESPath `select`, within limits of time and size."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions
from jmespath.visitor import Options, TreeInterpreter

from reach_core import jsonio
from reach_core.errors import InvalidRequest
from reach_core.shapes import did_you_mean

MAX_LENGTH = 2000
MAX_CPU_SECONDS = 2.0
_GROWTH, _GROWTH_BYTES = 4, 1_000_000  # What it may build: this many times the reply, and this much more.

_KNOWN: dict[str, Any] = Functions.FUNCTION_TABLE


def _refusal(message: str) -> InvalidRequest:
    return InvalidRequest(f"`select` {message}", code="invalid_select")


def check_select(expression: str) -> None:
    """Raise InvalidRequest for anything that can be seen to be wrong without a reply."""
    _compile(expression)


@functools.lru_cache(maxsize=256)
def _compile(expression: str) -> Any:
    if len(expression) > MAX_LENGTH:
        raise _refusal(f"is longer than the limit of {MAX_LENGTH:,} characters.")
    try:
        expression.encode()
        tree = jmespath.compile(expression).parsed
        _check_functions(tree)
    except RecursionError:
        raise _refusal("is nested too deeply.") from None
    except ValueError as error:
        raise _refusal(
            f"is not valid JMESPath: {str(error).splitlines()[0].rstrip(':')}. "
            "Write strings as 'text', numbers as `1`, and unusual keys as \"a-b\"."
        ) from None
    return tree


def _check_functions(node: Any) -> None:
    if node["type"] == "function_expression":
        name, given = node["value"], len(node["children"])
        if name not in _KNOWN:
            raise _refusal(f"calls {name}(), which JMESPath does not have.{did_you_mean(name, _KNOWN)}")
        signature = _KNOWN[name]["signature"]
        if given < len(signature) or (given > len(signature) and not signature[-1].get("variadic")):
            raise _refusal(f"gives {name}() {given} arguments, but it takes {len(signature)}.")
    for child in node["children"]:
        if isinstance(child, dict):
            _check_functions(child)


class _Functions(Functions):
    """Long decimals count as numbers, and `join`, which multiplies its separator, pays before it runs."""

    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend = spend

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name == "join" and all(isinstance(argument, str | list) for argument in resolved_args):
            self._spend(len(resolved_args[0]) * len(resolved_args[1]))
        return super().call_function(function_name, resolved_args)

    def _convert_to_jmespath_type(self, pyobject: str) -> str:
        return super()._convert_to_jmespath_type("float" if pyobject == "Decimal" else pyobject)  # type: ignore[misc]

    def _get_allowed_pytypes(self, types: list[str]) -> Any:
        plain, nested = super()._get_allowed_pytypes(types)  # type: ignore[misc]
        plain, *nested = [[*names, "Decimal"] if "float" in names else names for names in (plain, *nested)]
        return plain, nested


class _Interpreter(TreeInterpreter):
    """Only multi-selects, functions and literals make data. Each pays for it, so `[@,@]|[@,@]|...` stops early."""

    def __init__(self, reply_bytes: int) -> None:
        super().__init__(Options(custom_functions=_Functions(self._spend)))
        self._bytes_left = reply_bytes * _GROWTH + _GROWTH_BYTES
        self._deadline = time.thread_time() + MAX_CPU_SECONDS
        self._steps = 0

    def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        self._steps += 1
        if not self._steps % 32 and time.thread_time() > self._deadline:
            raise _refusal(f"ran past the limit of {MAX_CPU_SECONDS:g} s.")
        return getattr(self, "visit_" + node["type"])(node, *args)

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _refusal(f"builds more than {_GROWTH} times the size of the reply.")

    def _paid(self, value: Any, extra: int = 0) -> Any:
        self._spend(len(jsonio.dumps(value)) + extra)
        return value

    def visit_literal(self, node: Any, value: Any) -> Any:
        return self._paid(node["value"])

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        return self._paid(super().visit_function_expression(node, value))

    def visit_key_val_pair(self, node: Any, value: Any) -> Any:
        return self._paid(super().visit_key_val_pair(node, value), len(node["value"]))

    def visit_multi_select_list(self, node: Any, value: Any) -> Any:
        return None if value is None else [self._paid(self.visit(child, value)) for child in node["children"]]


def apply(expression: str, data: Any, reply_bytes: int) -> tuple[Any, bytes]:
    """The selection and its JSON. Raises InvalidRequest if the expression does not suit the data."""
    tree = _compile(expression)
    try:
        selected = _Interpreter(reply_bytes).visit(tree, data)
        return selected, jsonio.dumps(selected)
    except JMESPathTypeError as error:
        expected = " or ".join(error.expected_types)
        raise _refusal(f"failed: {error.function_name}() takes {expected}, not {error.actual_type}.") from None
    except (JMESPathError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise _refusal(f"failed: {str(error)[:200]}.") from None
