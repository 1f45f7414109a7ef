import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Tuple
from numpy.testing import assert_equal

from pamdp_envs.actions import ActionSpace
from pamdp_envs.choices import ChoiceTranslator

ONE, TWO = Box(0, 9, (1,)), Box(0, 9, (2,), np.float64)
SWITCH, PAIR = Box(0, 1, (1,), np.bool_), MultiDiscrete([2, 3], start=[1, -1])
MOVE = ActionSpace({"go": [(0, 9), (0, 9)], "wait": [], "turn": [(0, 9)]})


@pytest.mark.parametrize(
    ("space", "values", "expected", "readers"),
    [
        (PAIR, [1, 0], [2, -1], []),
        (MultiBinary((2, 1)), [0, 1], [[0], [1]], []),
        (Tuple((Discrete(3, start=5, dtype=np.int32), TWO, SWITCH)), [2, 1], (7, [0, 1], [True]), [None] * 2),
        (Tuple((PAIR, Box(-5, 5, (), np.int8))), [0, 2], ([1, 1], 0), [None]),
        (Tuple([Tuple((Discrete(2), ONE))] * 2), [1, 0], ((1, [0]), (0, [1])), [None] * 2),
        (
            Dict(a=MOVE, b=Tuple((Discrete(2), ONE, ONE))),
            [2, 0],
            {"a": (2, ([0, 1], [], [2])), "b": (0, [3], [4])},
            [(0, 0), (0, 0), (0, 2), (1, 0), (1, 1)],
        ),
        (Tuple([OneOf((ONE, Discrete(4)))] * 2), [1, 3, 0, 2], ((1, 3), (0, [1])), [(0, 0), (2, 0)]),
        (OneOf((ONE, MOVE)), [1, 2], (1, (2, ([1, 2], [], [3]))), [(0, 0), (1, 0), (1, 0), (1, 2)]),
    ],
)
def test_the_environment_gets_its_own_layout_and_dtype(space, values, expected, readers):
    translator = pickle.loads(pickle.dumps(ChoiceTranslator(space)))
    assert [*zip(translator.chooser, translator.chosen, strict=True)] == [own or (-1, -1) for own in readers]
    for form in (list, np.array):
        packed = translator.pack(form(values), np.arange(len(readers), dtype=np.float64))
        assert packed in space
        assert_equal(packed, expected)


ROWS = np.array([[1, 0, 1], [0, 1, 1]], np.int8)


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        *[
            (MultiDiscrete([3, 3]), mask, "101011")
            for mask in (ROWS, ROWS.ravel(), tuple(ROWS), ROWS.tolist())
        ],
        (Tuple((Discrete(3), ONE, Discrete(3))), list(ROWS), "101011"),
        (Tuple((Discrete(3), SWITCH, Discrete(3))), ROWS.ravel(), "10111011"),
        (MultiBinary(3), np.array([0, 1, 2]), "100111"),
        (Dict(a=MOVE, b=MOVE, c=MOVE), {"c": ROWS[0], "a": None}, "111111101"),
        (Tuple((MOVE, MOVE)), ((ROWS[1], (None,) * 3), None), "011111"),
        (Tuple([OneOf((ONE, Discrete(3)))] * 2), ([0, 1], (None, ROWS[0])), "0111111101"),
    ],
)
def test_a_mask_is_the_choices_own_end_to_end(space, mask, expected):
    assert ChoiceTranslator(space).allowed(mask).tolist() == [flag == "1" for flag in expected]
