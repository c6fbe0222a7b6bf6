"""The names that workflow tools use."""

import inspect
import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class WorkflowRetryBackoff:
    """`initial` and `max` are ISO 8601 durations."""

    initial: str
    multiplier: float
    max: str


@dataclass(frozen=True, kw_only=True)
class WorkflowRetryPolicy:
    max_attempts: int = 1
    backoff: WorkflowRetryBackoff | None = None


@dataclass(frozen=True, kw_only=True)
class WorkflowTaskContext:
    workflow_id: str
    task_id: str
    node_instance_id: str
    """`task_id`, or `task_id[n]` for an element of a `for_each`."""
    max_attempts: int
    idempotency_key: str
    """The same for every attempt."""


running_task: ContextVar[WorkflowTaskContext | None] = ContextVar("running_task", default=None)


class _WorkflowError(Exception):
    def __init__(self, code: str, message: str) -> None:
        if not re.fullmatch(r"(?!workflow_)[a-z][a-z0-9_]{0,63}", code):
            raise ValueError("code must be a lower-case word that does not start with workflow_")
        self.code = code
        self.message = re.sub(r"[\s\x00-\x1f\x7f]+", " ", message).strip()[:256]
        super().__init__(self.message)


class WorkflowRetryableError(_WorkflowError):
    """The task failed, and another attempt may succeed."""


class WorkflowTerminalError(_WorkflowError):
    """The task failed for good."""


def current_workflow_task_context() -> WorkflowTaskContext | None:
    """None outside a workflow's task, as in every call that a model makes."""
    return running_task.get()


@dataclass(frozen=True)
class WorkflowMark:
    """Kept as `__workflow_tool__`."""

    name: str
    description: str
    public: bool
    retry: WorkflowRetryPolicy | None
    timeout: str | None


@overload
def workflow_tool(
    function: F,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    public: bool = True,
    retry: WorkflowRetryPolicy | None = None,
    timeout: str | None = None,
) -> F: ...
@overload
def workflow_tool(
    *,
    name: str | None = None,
    description: str | None = None,
    public: bool = True,
    retry: WorkflowRetryPolicy | None = None,
    timeout: str | None = None,
) -> Callable[[F], F]: ...
def workflow_tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    public: bool = True,
    retry: WorkflowRetryPolicy | None = None,
    timeout: str | None = None,
) -> Any:
    """Marks a function for workflows. The model can call it only if it has `@tool` too.

    It takes the task's `args` as one dict, and returns JSON data. `retry` and `timeout` each win
    over the plan's. With `public=False`, no plan may use it.
    """
    if not isinstance(public, bool):
        raise TypeError("public must be True or False")
    if not all(isinstance(text, str | None) for text in (name, description, timeout)):
        raise TypeError("name, description and timeout must be text")
    if not isinstance(retry, WorkflowRetryPolicy | None):
        raise TypeError("retry must be a WorkflowRetryPolicy")

    def mark(function: F) -> F:
        if not callable(function):
            raise TypeError('@workflow_tool takes keywords only, as in @workflow_tool(name="ship")')
        text = description or inspect.cleandoc(function.__doc__ or "").strip()
        vars(function)["__workflow_tool__"] = WorkflowMark(
            name or function.__name__, text, public, retry, timeout
        )
        return function

    return mark if function is None else mark(function)
