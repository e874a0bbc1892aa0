import pytest

from rulegen.errors import WorkspaceError
from rulegen.store.chains import Chain, MinedChain
from rulegen.store.schema import chain_scores

SHORT, LONG = (
    MinedChain(Chain("g", "r", ("-[a]->",) * length), 9, 4, 3, "x → y") for length in (1, 2)
)


def test_chain_scores_survive_republishing_and_are_append_only(store):
    store.chains.publish("g", "r", [SHORT, LONG])
    store.reviews.set_score(LONG.chain.id, 1, "ana")
    store.reviews.set_score(LONG.chain.id, 2, "bo")
    store.reviews.undo(store.reviews.set_score(LONG.chain.id, 5, "bo"), "bo")
    store.reviews.undo(store.reviews.set_score(SHORT.chain.id, 5, "bo"), "bo")
    store.chains.publish("g", "r", [SHORT])
    assert [(stored.statistics, stored.score) for stored in store.chains.list_current()] == [
        (SHORT, None)
    ]
    assert store.chains.get_mean_scores() == {LONG.chain.id: 1.5}
    with (
        pytest.raises(WorkspaceError, match="only ever added"),
        store.database.begin_write() as connection,
    ):
        connection.execute(chain_scores.delete())
