import pytest

from rulegen.rules.decay import detect_decay
from rulegen.rules.rule import RuleCounts


def build_counts(hits, matches):
    return RuleCounts(matches, hits, 1000)


@pytest.mark.parametrize(
    ("current", "baseline", "recent", "kind"),
    [
        ((180, 200), (180, 200), (0, 0), None),
        ((13, 20), (15, 20), (1, 3), None),  # Not significant.
        ((120, 200), (120, 200), (6, 10), None),  # Approved below the floor, knowingly.
        ((100, 200), (180, 200), (0, 0), "below_floor"),
        ((800, 1000), (950, 1000), (0, 0), "fallen"),
        ((950, 1008), (950, 1000), (0, 8), "new_products"),
        ((3, 3), (180, 200), (0, 0), "gone"),
    ],
)
def test_only_a_significant_drop_is_decay(current, baseline, recent, kind):
    decay = detect_decay(
        build_counts(*current), build_counts(*baseline), build_counts(*recent), min_confidence=0.7
    )
    assert (decay and decay.kind) == kind


def test_a_drop_within_the_sampling_error_of_the_baseline_is_not_decay():
    current, no_new_products = RuleCounts(600, 540, 600), RuleCounts(0, 0, 0)
    assert detect_decay(current, RuleCounts(30, 30, 30), no_new_products, 0.7) is None
    assert detect_decay(current, RuleCounts(300, 295, 300), no_new_products, 0.7).kind == "fallen"
