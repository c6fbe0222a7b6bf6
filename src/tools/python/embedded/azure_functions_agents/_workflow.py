"""The names that workflow tools use. Their files import, though no plan calls them yet."""

import re
from collections.abc import Callable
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
    max_attempts: int
    idempotency_key: str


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
    return None


@dataclass(frozen=True)
class WorkflowMark:
    """Kept as `__workflow_tool__`."""

    name: str | None
    description: str | None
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
    """Marks a function for workflows. The model can call it only if it has `@tool` too."""

    def mark(function: F) -> F:
        vars(function)["__workflow_tool__"] = WorkflowMark(
            name, description, public, retry, timeout
        )
        return function

    return mark if function is None else mark(function)
