"""The errors and notices that users are meant to read."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

# Unless the application configures logging, Python prints warnings to standard error.
notice = logging.getLogger("pamdp").warning


class InputError(ValueError):
    """Something that the user gave is wrong. The message is one line and says what."""


class TrainingError(RuntimeError):
    """At least one seed failed. The others ran to the end."""


def unknown(kind: str, name: str, known: Iterable[str], shown: Iterable[str] = ()) -> InputError:
    """Suggest the nearest known name, or if none is near list those `shown` (by default all)."""
    names = list(known)
    by_lower_case = {known_name.lower(): known_name for known_name in names}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1)
    choices = ", ".join(shown or names)
    advice = f"Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"Try one of {choices}."
    return InputError(f"Unknown {kind} {name!r}. {advice}")


def require_extra(extra: str, module: str, user: str) -> None:
    """Refuse `user`, an option or an environment, if the module that an extra brings is not installed."""
    if not find_spec(module):
        raise InputError(f"{user} needs {module}: pip install 'pamdp[{extra}]'")


@contextmanager
def explained(failure: str, advice: str = "") -> Iterator[None]:
    """Turn whatever the user's own code raises into one line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{failure}: {type(error).__name__}: {cause}.{advice}") from error
