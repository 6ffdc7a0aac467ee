"""`places_of` undoes the loaders' order."""

import numpy as np
import pytest

from dataprep_assets.loader.epochs import EpochOrder, Stage, StagedOrder


@pytest.mark.parametrize(
    "order",
    [
        EpochOrder(1, 0, 1),
        EpochOrder(1000, 1, 1000),
        EpochOrder(1000, 2, 250),
        EpochOrder(1000, 3, 300),
        EpochOrder(1000, 4, 2300),
        EpochOrder(300_007, 5, 170_000),
        StagedOrder((Stage("a", 70), Stage("b", 9000), Stage("a", 70)), 6),
    ],
    ids=str,
)
def test_each_sample_is_found_where_the_order_has_it(order):
    epochs = range(-(-3 * order.samples // order.per_epoch))
    drawn = np.concatenate([order.at(epoch, np.arange(order.per_epoch)) for epoch in epochs])
    for number, one_pass in enumerate(drawn[: 3 * order.samples].reshape(3, -1)):
        assert (order.places_of(number, one_pass) == np.arange(order.samples)).all()


def test_a_sample_is_found_among_a_trillion():
    order, positions = EpochOrder(10**12, 7, 10**12), np.array([0, 123_456_789_012, 10**12 - 1])
    assert (order.places_of(2, order.at(2, positions)) == positions).all()
