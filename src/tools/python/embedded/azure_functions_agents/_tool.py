import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args, overload

from pydantic import BaseModel

F = TypeVar("F", bound=Callable[..., Any])

ApprovalMode = Literal["always_require", "never_require"]


class ToolError(Exception):
    """Fails the call and shows the model this text. Of other exceptions it sees only the type."""


@dataclass(frozen=True)
class ToolMark:
    """Kept as `__tool__`, which `functools.wraps` hands on to any decorator above ours."""

    function: Callable[..., Any]
    marked: Callable[..., Any]
    name: str
    description: str
    schema: type[BaseModel] | None = None
    needs_approval: bool = False
    idempotent: bool = False


@overload
def tool(
    function: F,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    schema: type[BaseModel] | None = None,
    approval_mode: ApprovalMode | None = None,
    idempotent: bool = False,
) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    schema: type[BaseModel] | None = None,
    approval_mode: ApprovalMode | None = None,
    idempotent: bool = False,
) -> Callable[[F], F]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    schema: type[BaseModel] | None = None,
    approval_mode: ApprovalMode | None = None,
    idempotent: bool = False,
) -> Any:
    """Offers a function to the model. It stays callable as it was.

    `name` and `description` default to the function's name and docstring. With `schema`, the
    function takes one instance of that model. `idempotent` says that it is safe to run again
    when a call's outcome is unknown.
    """
    # A misspelt value must not lift a guard.
    if approval_mode not in (None, *get_args(ApprovalMode)):
        raise ValueError('approval_mode must be "always_require" or "never_require"')
    if not isinstance(idempotent, bool):
        raise TypeError("idempotent must be True or False")
    if not all(isinstance(text, str | None) for text in (name, description)):
        raise TypeError("name and description must be text")
    if schema is not None and not is_model(schema):
        raise TypeError("schema must be a Pydantic model class")

    def mark(function: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(function):
            raise TypeError('@tool takes keywords only, as in @tool(name="search")')
        marked = _twin(function)
        vars(marked)["__tool__"] = ToolMark(
            function,
            marked,
            name or function.__name__,
            description or inspect.cleandoc(function.__doc__ or "").strip(),
            schema,
            approval_mode == "always_require",
            idempotent,
        )
        return marked

    return mark if function is None else mark(function)


def is_model(hint: object) -> bool:
    return isinstance(hint, type(BaseModel)) and issubclass(hint, BaseModel)


def _twin(function: Callable[..., Any]) -> Callable[..., Any]:
    """A new object to carry the mark, since one function may be offered under several names."""

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    def called(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else called)
