"""Documented, checked settings. One class gives the Python keywords, the options and the preset keys."""

import ast
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta

from pamdp.errors import InputError, unknown

Value = TypeVar("Value")
_HUGE = 1e30  # finite in float32

# A description completes the sentence "... must be".
Count = Annotated[int, Meta(ge=1, le=sys.maxsize, description="a whole number, 1 or more")]
Natural = Annotated[int, Meta(ge=0, le=sys.maxsize, description="a whole number, 0 or more")]
Number = Annotated[float, Meta(ge=-_HUGE, le=_HUGE, description="a finite number")]
Positive = Annotated[float, Meta(gt=0, le=_HUGE, description="a finite number above 0")]
NonNegative = Annotated[float, Meta(ge=0, le=_HUGE, description="a finite number, 0 or more")]
Share = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]
Decay = Annotated[float, Meta(ge=0, lt=1, description="a number from 0 to below 1")]
Rate = Annotated[float, Meta(gt=0, le=1, description="a number above 0, at most 1")]
NonNegativeOrNone = Annotated[NonNegative | None, Meta(description="a finite number, 0 or more, or none")]
ShareOrNone = Annotated[Share | None, Meta(description="a number from 0 to 1, or none")]
Text = Annotated[str, Meta(description="text")]
Sizes = Annotated[tuple[Count, ...], Meta(min_length=1, description="a list of sizes, such as 256,128")]
Numbers = Annotated[tuple[Number, ...], Meta(description="a list of numbers, such as 3,10,400")]
Matrix = Annotated[tuple[Numbers, ...], Meta(description="a list of rows, such as [[1,0],[0,1]]")]


def setting(default: Value, doc: str, **needs: object) -> Value:
    """Declare a field of a `Settings` class, and the values of others without which it has no effect."""
    return field(default=default, metadata={"doc": doc, "needs": needs})


def defaults(**values: Any) -> Callable[[type[Value]], type[Value]]:
    """Decorate a `Settings` subclass, beneath `dataclass`, to give inherited settings other defaults."""

    def decorate(cls: Any) -> Any:
        for name, value in values.items():
            inherited = next(entry for base in cls.__bases__ for entry in fields(base) if entry.name == name)
            cls.__annotations__[name] = inherited.type
            setattr(cls, name, field(default=value, metadata=inherited.metadata))
        return cls

    return decorate


def bare(annotation: Any) -> Any:
    """Return an annotation's type without its limits."""
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def checked(name: str, value: Any, annotation: Any) -> Any:
    """Convert a value, or its spelling on a command line, to the annotated type."""
    given, plain_type = value, bare(annotation)
    is_list = get_origin(plain_type) is tuple
    if (
        isinstance(value, str)
        and value.lower() == "none"
        and get_origin(annotation) is not Literal
        and plain_type is not str
    ):
        value = () if is_list else None
    elif isinstance(value, str) and (is_list or value.lstrip("+-").startswith(".")):  # msgspec refuses .5
        with suppress(ValueError, SyntaxError, TypeError):
            value = ast.literal_eval(value)
    if is_list:
        value = (value,) if isinstance(value, int | float) else value
        wants_rows = get_origin(bare(get_args(plain_type)[0])) is tuple
        if wants_rows and isinstance(value, list | tuple) and value and isinstance(value[0], int | float):
            value = (value,)
    try:
        plain = msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())
        return msgspec.convert(plain, annotation, strict=False)
    except (msgspec.ValidationError, AttributeError):
        raise InputError(f"{name} must be {_expected(annotation)}, not {given!r}.") from None


def _expected(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return f"one of {', '.join(get_args(annotation))}"
    limits = getattr(annotation, "__metadata__", [None])[-1]
    return "true or false" if annotation is bool else getattr(limits, "description", f"of {annotation}")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Subclasses declare fields with `setting`, and refuse impossible combinations in `check`."""

    misleading: ClassVar[Mapping[str, str]] = {}  # names that users may bring from elsewhere, with advice
    formerly: ClassVar[Mapping[str, Any]] = {}  # for runs that were stored before these settings existed

    def __post_init__(self) -> None:
        if any(isinstance(value, Field) for value in vars(type(self)).values()):
            raise InputError(f"{type(self).__name__} needs @dataclass(frozen=True, kw_only=True).")
        for entry in fields(self):
            object.__setattr__(self, entry.name, checked(entry.name, getattr(self, entry.name), entry.type))
        self.check()

    def check(self) -> None:
        """Raise `InputError` if the values contradict each other."""

    def unused(self) -> dict[str, str]:
        """Return the settings that the others leave without effect, each with the reason."""
        return {
            entry.name: f"{other} is {str(getattr(self, other)).lower()}"
            for entry in fields(self)
            for other, needed in entry.metadata.get("needs", {}).items()
            if getattr(self, other) != needed
        }

    def in_task_units(self) -> bool:
        """Whether some value is set for the environment's own units, which must then reach the agent."""
        return False

    def require_effective(self, chosen: Mapping[str, Any], unused_by_task: dict[str, str]) -> None:
        """Refuse a setting that the user chose, if it is unused. Any task allows a setting's default."""
        for name, reason in (self.unused() | unused_by_task).items():
            if name in chosen and (name in self.unused() or getattr(self, name) != getattr(type(self), name)):
                raise InputError(f"{name} has no effect when {reason}.")

    @classmethod
    def names(cls) -> list[str]:
        return [entry.name for entry in fields(cls)]

    @classmethod
    def take_from(cls, values: dict[str, Any]) -> Self:
        """Remove this class's own settings from `values`, and leave the others."""
        return cls(**{name: values.pop(name) for name in cls.names() if name in values})

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        for name in values:
            if name not in cls.names():
                raise unknown("setting", name, cls.names())
        return cls(**values)
