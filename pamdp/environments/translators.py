"""Whether an agent meets an action space as a list of actions, or as several choices at once."""

from collections.abc import Callable, Iterator

from gymnasium.spaces import Space

from pamdp_envs.choices import ChoiceTranslator, has_several_choices
from pamdp_envs.structure import Structure
from pamdp_envs.translation import ActionTranslator

Translator = ActionTranslator | ChoiceTranslator


def translators(space: Space, declared: str, switches: bool, many_choices: bool) -> Iterator[Translator]:
    """Yield the readings that the agent can take, the better first. If there is none, raise `ValueError`."""
    structure = Structure(space)
    if declared not in ("", "shared") or not has_several_choices(structure):
        yield ActionTranslator(space, declared, switches)
        return
    makers: list[Callable[[], Translator]] = [lambda: ActionTranslator(space, declared, switches)]
    if many_choices:
        is_one_action = declared or structure.branches()
        makers.insert(bool(is_one_action), lambda: ChoiceTranslator(space, shared=bool(declared)))
    faults = []
    for make in makers:
        try:
            yield make()
        except ValueError as fault:
            faults.append(str(fault))
    if len(faults) == len(makers):
        if not many_choices:
            count = len(ChoiceTranslator(space).sizes)
            faults[0] += f" Or use auto or h-ppo, which do not list every combination of the {count} choices."
        raise ValueError(faults[0])
