import pytest

from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule

WOOL = Pair("value", "fabric", "wool", shown_property="Fabric", shown_value="Wool")
CHEAP = Pair("range", "price", high=50.0, shown_property="Price")


def test_str_uses_the_display_names():
    assert (
        str(Rule("office", (WOOL, CHEAP), "Office")) == "Price under 50 AND Fabric=Wool => Office"
    )


def test_the_id_ignores_order_and_spelling_only():
    rule = Rule("office", (WOOL, CHEAP), "Office")
    same = Rule("office", (Pair("range", "price", high=50), Pair("value", "fabric", "wool")))
    others = [
        Rule("camping", rule.body),
        Rule("office", (WOOL,)),
        Rule("office", (WOOL, Pair("range", "price", low=50))),
    ]
    assert rule.id == same.id
    assert len({rule.id, *(other.id for other in others)}) == 4


def test_the_id_is_stable_across_versions():
    assert Rule("office", (WOOL, CHEAP)).id == "rb9d22df897cc"


@pytest.mark.parametrize("length", [0, 6])
def test_a_body_has_one_to_five_pairs(length):
    with pytest.raises(ValueError, match="1 to 5 conditions"):
        Rule("office", tuple(Pair("word", "", str(word)) for word in range(length)))
