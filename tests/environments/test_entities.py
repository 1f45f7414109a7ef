from collections import OrderedDict

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Tuple

from pamdp.environments.entities import like_entities
from pamdp.environments.observations import ObservationLayout
from pamdp.environments.units import pooled
from pamdp_envs.actions import ActionSpace
from pamdp_envs.choices import ChoiceTranslator

THREE, ONE = MultiDiscrete([4] * 3), Box(0, 1, (1,))
MOVE = ActionSpace({"go": [(0, 1)], "turn": [(0, 9)]})
TEAMS = ("red_0", "red_1", "blue_0", "blue_1")


def upto(*highs):
    return Box(0, np.array(highs, float), dtype=float)


def free(*shape):
    return Box(-np.inf, np.inf, shape)


def entities(actions, observations=ONE):
    return like_entities(ChoiceTranslator(actions), ObservationLayout(observations))


@pytest.mark.parametrize(
    ("space", "entity", "role"),
    [
        (MultiBinary(4), "0123", "0000"),
        (MultiDiscrete([2, 3, 4]), "---", "012"),
        (MultiDiscrete([2, 3] * 4), "00112233", "01010101"),
        (MultiDiscrete([2, 2, 2, 3, 3, 3, 9]), "012012-", "0001112"),
        (MultiDiscrete([[2, 3]] * 3), "001122", "010101"),
        (Tuple((THREE, upto(1, 2, 3))), "012 012", "000 000"),
        (Tuple((THREE, Box(0, 1, (2, 3)))), "012 012012", "000 000111"),
        (Tuple((THREE, Box(0, 1, (3, 2)))), "012 001122", "000 010101"),
        (Tuple((THREE, Box(0, 1, (6,)))), "012 001122", "000 010101"),
        (Tuple((THREE, upto(1, 2, 1, 2, 1, 2))), "012 001122", "000 010101"),
        (Tuple((THREE, upto(1, 1, 1, 2, 2, 2, 7))), "012 012012-", "000 0001112"),
        (Tuple((THREE, Box(0, 1, (4,)), Discrete(5))), "012- ----", "0001 0123"),
        (Tuple((Discrete(2), Discrete(3), Box(0, 1, (4,)))), "-- ----", "01 0123"),
        (Tuple((Discrete(2), ONE) * 3), "012 012", "000 000"),
        (Tuple((MOVE,) * 3), "012 001122", "000 010101"),
        (Tuple((OneOf((ONE, Discrete(3))),) * 2), "0011 01", "0101 00"),
        (Dict({"u2": THREE, "u10": THREE}), "111000", "012012"),
        (Dict(server_0=Discrete(2), server_1=Discrete(2), power_0=ONE, power_1=upto(5)), "01 01", "00 00"),
        (Dict(channel=THREE, server=THREE), "012012", "000111"),
        (Dict({f"u_{user}": Box(0, most, (1,), int) for user, most in enumerate((1, 5, 1))}), "01 -", "00 0"),
    ],
)
def test_actions(space, entity, role):
    found = entities(space)
    assert found.entity.tolist() == [-1 if digit == "-" else int(digit) for digit in entity.replace(" ", "")]
    assert found.role.tolist() == list(map(int, role.replace(" ", "")))
    assert len(found.columns) == found.entity.max() + 1 and found.columns.ndim == 2


@pytest.mark.parametrize(
    ("space", "features"),
    [
        (free(2), []),
        (free(3, 2), [(0, 2, 4), (1, 3, 5)]),
        (free(2, 3), [(0, 1, 2), (3, 4, 5)]),
        (upto(9, 1, 2, 1, 2, 1, 2, 8), [(1, 3, 5), (2, 4, 6)]),
        (upto(1, 1, 1, 9, 2, 2, 2), [(0, 1, 2), (4, 5, 6)]),
        (upto(1, 2, 1, 2, 1, 2, 1, 1, 1), [(0, 2, 4), (1, 3, 5), (6, 7, 8)]),
        (upto(5, 6, 7, 1, 1, 1), [(0, 1, 2), (3, 4, 5)]),
        (free(6), [(0, 2, 4), (1, 3, 5), (0, 1, 2), (3, 4, 5)]),
        (free(4), [(0, 1, 2), (1, 2, 3)]),
        (Tuple((free(2),) * 3), [(0, 2, 4), (1, 3, 5)]),
        (Dict(a=ONE, b=MultiDiscrete([2] * 3)), [(1, 3, 5), (2, 4, 6)]),
        (Dict(a=Discrete(3), b=MultiBinary(3)), [(0, 1, 2), (3, 4, 5)]),
        (Dict(a=free(3), b=Box(0, 255, (8, 8, 3), np.uint8)), [(0, 1, 2)]),
    ],
)
def test_observations_of_three_entities(space, features):
    assert sorted(map(tuple, entities(THREE, space).columns.T.tolist())) == sorted(features)


@pytest.mark.parametrize(
    ("actions", "observations", "count"),
    [
        (MultiDiscrete([3] * 20), upto(*[1, 2, 2, 2, 2] * 10), 10),
        (MultiDiscrete([3] * 10), free(35), 10),
        (MultiDiscrete([3, 4] * 10), free(35), 10),
        (Tuple((MultiDiscrete([4] * 10), Box(0, 1, (2,)))), upto(*[1, 2, 2] * 10, 5, 5), 10),
        (MultiDiscrete([5] * 10), Dict(gain=free(10, 5), queue=free(5)), 10),
        (MultiBinary(200), free(1003), 200),
        (Dict(dict.fromkeys(TEAMS, THREE)), Dict(dict.fromkeys(TEAMS, free(3))), 4),
    ],
)
def test_the_number_of_entities_explains_both_spaces(actions, observations, count):
    assert len(entities(actions, observations).columns) == count


def test_named_entities_are_matched_by_key():
    actions = Dict(OrderedDict(bob=Discrete(2), ann=Discrete(2)))
    found = entities(actions, Dict(OrderedDict(ann=ONE, bob=ONE)))
    assert found.entity.tolist() == [0, 1] and found.columns.tolist() == [[1], [0]]


def test_like_columns_share_a_range_only_if_it_hides_none():
    ranges = np.array([[0, 0, 1, 0], [4, 1, 5, 1000]])
    assert pooled(ranges, [[0, 1], [2, 3]]).tolist() == [[0, 0, 0, 0], [5, 1, 5, 1000]]
