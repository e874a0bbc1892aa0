"""The web app, the CLI and the API apply the same review policy."""

import pytest

import rulegen
from rulegen.cli import main
from rulegen.store.reviews import CommentRepository


@pytest.fixture(params=["web", "command", "api"])
def submit_decision(request, shop):
    """A function that approves or rejects a rule through one interface."""

    def submit_to_interface(action, rule_name, comment=""):
        stored, location = shop.get_rule(rule_name), shop.workspace.location
        if request.param == "web":
            body = {"choice": action, "revisions": {stored.id: stored.revision}, "comment": comment}
            shop.create_client().post("/api/decide", json=body).raise_for_status()
        elif request.param == "command":
            assert main([action, stored.id, "--comment", comment, "--workspace", location]) == 0
        else:
            getattr(rulegen.Project(location), action)(stored.id, comment)

    return submit_to_interface


def test_approving_a_flagged_rule_clears_the_flag_and_resets_the_baseline(shop, submit_decision):
    shop.approve_rules("slim wool")
    shop.publish_second_run()
    assert shop.get_rule("slim wool").decay
    submit_decision("approve", "slim wool")
    stored = shop.get_rule("slim wool")
    assert stored.decay is None
    assert stored.baseline == stored.measurement
    assert stored.baseline.run_id == "night2"


def test_approving_an_unflagged_rule_again_keeps_the_baseline(shop, submit_decision):
    shop.approve_rules("marked")
    shop.publish_second_run()
    original = shop.get_rule("marked")
    assert (original.decay, original.baseline.run_id) == (None, "night1")
    assert original.measurement.run_id == "night2"
    submit_decision("approve", "marked", "Checked again.")
    assert shop.get_rule("marked") == original
    comments = CommentRepository(shop.store.database).list_comments(original.id)
    assert [row.comment for row in comments] == ["Checked again."]


def test_rejecting_an_approved_rule_retires_it_once(shop, submit_decision):
    shop.approve_rules("wool")
    for _ in range(2):
        submit_decision("reject", "wool")
        stored = shop.get_rule("wool")
        assert (stored.status, stored.revision) == ("retired", 2)
