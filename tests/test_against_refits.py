"""regcv gives the numbers of a plain numpy loop of refits, on random problems.

validation/refits.py runs many more of them.
"""

import pytest

from .plain_refits import compare, draw


@pytest.mark.parametrize("first", range(0, 150, 30))
def test_random_problems_match_plain_refits(first):
    problems = {seed: draw(seed) for seed in range(first, first + 30)}
    outcomes = {seed: compare(problem) for seed, problem in problems.items()}
    faults = [f"seed {s}: {fault}: {problems[s]}" for s, (fault, _) in outcomes.items() if fault]
    assert not faults, "\n".join(faults)
    # A reference that left most predictions open would agree with anything.
    assert sum(whole for _, whole in outcomes.values()) >= 15
