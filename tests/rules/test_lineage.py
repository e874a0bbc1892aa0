"""Which rules are versions of each other."""

from rulegen.rules.condition import Negation, build_condition
from rulegen.rules.lineage import RuleChange, match_versions, trace_versions
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule

SLIM, KIDS = Pair("value", "fit", "slim"), Pair("value", "audience", "kids")


def make_rule(letters, *conditions, min_count=1, scene="office"):
    pairs = [Pair("value", "note", letter) for letter in letters]
    return Rule(scene, (build_condition(pairs, min_count), *conditions))


def test_a_version_differs_only_in_its_sets_and_exceptions():
    rule = make_rule("abcd", SLIM)
    versions = [make_rule(letters, SLIM) for letters in ("abcde", "a", "abxy")]
    for version in (*versions, make_rule("abcd", SLIM, Negation(KIDS))):
        assert match_versions([rule], [version]) == [RuleChange(rule, version)]
    others = [make_rule("axyz", SLIM), make_rule("abcd"), make_rule("abcd", KIDS), rule]
    assert match_versions([rule], [*others, make_rule("abc", SLIM, scene="beach")]) == []
    assert match_versions([make_rule("a")], [make_rule("b")]) == []


def test_a_change_lists_its_terms_and_thresholds():
    change = RuleChange(make_rule("abc", Negation(KIDS)), make_rule("abd", min_count=2))
    assert list(map(str, change.added)) == ["note=d"]
    assert list(map(str, change.removed)) == ["note=c", "NOT audience=kids"]
    assert change.min_count_changes == [(1, 2)]


def test_each_rule_is_paired_once_with_its_nearest_version():
    before, near, far = make_rule("abc"), make_rule("abcd"), make_rule("abxy")
    assert match_versions([before], [far, near]) == [RuleChange(before, near)]


def test_versions_are_traced_through_runs_also_when_a_set_returns():
    first, second, sibling = make_rule("ab"), make_rule("abc"), make_rule("abcd")
    rule_sets = [{first, sibling}, {second, sibling}, {second, sibling}, {first, sibling}]
    assert trace_versions(first, rule_sets, set()) == [
        RuleChange(second, first),
        RuleChange(first, second),
    ]
    assert trace_versions(sibling, rule_sets, set()) == []
