import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten
from numpy.testing import assert_array_equal

from pamdp.environments.observations import ObservationLayout

IMAGE = Box(0, 255, (3, 8, 8), np.uint8)
MIXED = Dict(
    time=Box(0, np.inf, (), np.float64),
    gear=Discrete(3, start=-1),
    rest=Tuple((Box(0, 1, (2,)), MultiDiscrete([2, 2], start=[5, -1]), MultiBinary(2))),
)
SEEN = {"rest": [[0.5, 1], [6, -1], (1, 0)], "gear": 0, "time": 1.7e9 + 0.25}


def test_parts_keep_the_order_of_the_space_and_their_precision():
    layout = pickle.loads(pickle.dumps(ObservationLayout(MIXED)))
    assert layout.flatten(SEEN).tolist() == [1.7e9 + 0.25, 0, 1, 0, 0.5, 1, 0, 1, 1, 0, 1, 0]
    assert_array_equal(layout.flags, np.array([0, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1], bool), strict=True)


@pytest.mark.parametrize(
    "space",
    [MIXED, Discrete(4, start=2), MultiDiscrete([[2, 3], [4, 1]]), Tuple((IMAGE, MultiBinary((2, 2))))],
)
def test_rows_agree_with_gymnasium(space):
    layout = ObservationLayout(space)
    space.seed(0)
    for _ in range(20):
        observation = space.sample()
        assert_array_equal(layout.checked(observation), flatten(space, observation))


@pytest.mark.parametrize(
    "change",
    [
        {"gear": -2},
        {"gear": 2},
        {"gear": 0.5},
        {"time": None},
        {"rest": [0.5, [6, -1], [1, 0]]},
        {"rest": [[0, 1], [7, -1], [1, 0]]},
        {"rest": [[0, 1], [6], [1, 0]]},
    ],
)
def test_a_wrong_part_is_refused(change):
    with pytest.raises(ValueError, match="An observation is"):
        ObservationLayout(MIXED).checked(SEEN | change)


@pytest.mark.parametrize(
    ("space", "pictures"),
    [
        (IMAGE, ["observation"]),
        (Dict(camera=IMAGE, more=Tuple((Discrete(2), IMAGE))), ["camera", "more.1"]),
        (MIXED, []),
    ],
)
def test_pictures_are_found_anywhere(space, pictures):
    assert [picture.label for picture in ObservationLayout(space).pictures] == pictures


def test_only_placeholders_mean_no_bound():
    largest, widest = np.finfo(np.float32).max, np.iinfo(np.int64)
    boxes = (Box(1e9, 1e15, dtype=float), Box(-largest, largest), Box(0, widest.max, dtype=np.int64))
    layout = ObservationLayout(Tuple(boxes))
    assert_array_equal([layout.low, layout.high], [[1e9, -np.inf, 0], [1e15, np.inf, np.inf]])


@pytest.mark.parametrize(
    "space", [Discrete(10**10), MultiDiscrete([2**62] * 4), Dict(bits=MultiBinary(10**10))]
)
def test_too_many_columns_are_refused(space):
    with pytest.raises(ValueError, match="the limit is 1,000,000"):
        ObservationLayout(space)
