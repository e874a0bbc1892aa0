"""Plurals, and the sentences and words of free text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulegen.text.plurals import list_word_forms, singularise_word
from rulegen.text.prose import split_sentences, tokenise_prose


@pytest.mark.parametrize(
    "forms",
    [
        "sandal sandals",
        "dress dresses",
        "battery batteries",
        "hoodie hoodies",
        "tie ties",
        "watch watches",
        "shoe shoes",
        "scarf scarves",
        "glove gloves",
        "lens lenses",
        "ski skis",
        "t-shirt t-shirts",
    ],
)
def test_a_plural_and_its_singular_have_one_key(forms):
    singular, plural = forms.split()
    assert singularise_word(singular) == singularise_word(plural) == singular
    assert plural in list_word_forms(singular)


@pytest.mark.parametrize(
    "word", ["glass", "glasses", "jeans", "series", "shorts", "tennis", "citrus", "1980s", "帐篷"]
)
def test_a_word_that_is_no_simple_plural_is_unchanged(word):
    assert singularise_word(word) == word


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.from_regex(r"[a-z]{1,5}(s|es|ies|ves|sses|ches)?", fullmatch=True))
def test_singularising_is_idempotent_and_forms_are_its_inverse(word):
    singular = singularise_word(word)
    assert singularise_word(singular) == singular
    assert word in list_word_forms(singular)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<ul><li>Wool</li><li><b>Sil</b>k &amp; linen</li></ul>", ["Wool", "Silk & linen"]),
        ("<style>p {color: red}</style><!-- note -->Warm<br>Light", ["Warm", "Light"]),
        ("&lt;p&gt;Warm&lt;/p&gt;", ["Warm"]),
        ('[vc_row width="1"]Warm[/vc_row]\\nSee https://a.example/b', ["Warm", "See"]),
        ("Under <5 kg. Holds 1.5 l!", ["Under <5 kg", "Holds 1.5 l"]),
        ("防水面料。适合露营！", ["防水面料", "适合露营"]),
    ],
)
def test_sentences_have_no_markup(text, expected):
    assert list(split_sentences(text)) == expected


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from([*"<>/![]{}&;#. \n", "<p>", "<![", "&lt;b", "a1"]) | st.text()))
def test_any_text_gives_trimmed_sentences_and_words(parts):
    for sentence in split_sentences("".join(parts)):
        assert sentence == " ".join(sentence.split()) != ""
        assert all(len(word) > 1 for word, _ in tokenise_prose(sentence))
