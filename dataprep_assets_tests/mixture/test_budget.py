from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import Size
from dataprep_assets.mixture.budget.allocation import allocate, apportion
from dataprep_assets.project.datasets import DatasetSettings


def targets(sizes, sources=None, **given):
    settings = DatasetSettings(sources=sources or list(sizes), **given)
    allocation = allocate(settings, {name: Size(n, 10 * n) for name, n in sizes.items()})
    allocation.require_feasible()
    return allocation.targets


@given(st.lists(st.integers(1, 50), min_size=1, max_size=5), st.integers(0, 80))
def test_shares_are_those_of_handing_out_one_at_a_time(weights, total):
    quotients = [(Fraction(w, 2 * k + 1), -n) for n, w in enumerate(weights) for k in range(total)]
    winners = [-n for _, n in sorted(quotients, reverse=True)[:total]]
    assert apportion(total, dict(enumerate(weights))) == {
        n: winners.count(n) for n in range(len(weights))
    }


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans()), min_size=1, max_size=4))
def test_every_budget_is_met_priority_first_and_no_share_ever_shrinks(drawn):
    sizes = {f"s{n}": size for n, (size, _) in enumerate(drawn)}
    sources = {f"s{n}": {"priority": first} for n, (_, first) in enumerate(drawn)}
    first = [name for name in sources if sources[name]["priority"]]
    before = dict.fromkeys(sizes, 0)
    for budget in range(1, sum(sizes.values()) + 1):
        now = targets(sizes, sources, keep={"documents": budget})
        assert sum(now.values()) == budget
        assert sum(now[name] for name in first) == min(budget, sum(sizes[n] for n in first))
        assert all(before[name] <= now[name] <= sizes[name] for name in sizes)
        before = now


def test_small_budgets_and_fractions_are_exact():
    ten = {"a": 10, "b": 10, "c": 10}
    assert sorted(targets(ten, keep={"documents": 2}).values()) == [0, 1, 1]
    assert targets({"a": 70, "b": 30}, keep={"fraction": 0.1}) == {"a": 7, "b": 3}
    weighted = targets(ten, {"a": 0.7, "b": 0.2, "c": 0.1}, keep={"tokens": "0.1k"})
    assert weighted == {"a": 70, "b": 20, "c": 10}


def test_weights_alone_give_the_largest_mixture_that_can_be_filled():
    sizes, sources = {"a": 90, "b": 10, "c": 5}, {"a": 3, "b": 1, "c": {"priority": True}}
    assert targets(sizes, sources) == {"a": 300, "b": 100, "c": 50}
    assert targets(sizes, sources, max_epochs=2) == {"a": 600, "b": 200, "c": 50}


def test_a_shortfall_names_the_source_and_the_epochs_that_would_do():
    sizes, keep = {"a": 90, "b": 10}, {"documents": 50}
    with pytest.raises(RefusedError, match=r"^b is 15 documents short.*max_epochs: 2\.5\.$"):
        targets(sizes, {"a": 1, "b": 1}, keep=keep)
    repeated = {"a": 1, "b": {"weight": 1, "max_epochs": 2.5}}
    assert targets(sizes, repeated, keep=keep) == {"a": 25, "b": 25}
