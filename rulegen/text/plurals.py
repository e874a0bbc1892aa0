"""Maps simple English plurals to their singular.

The keys of stored word pairs depend on the exact output of `singularise_word`.
"""

import re

_PLURAL_PATTERN = re.compile(r"(?:[a-z]-)?[a-z]{3,}s")
# Words that are no plurals, or whose singular is another thing, as with glasses and shorts.
_INVARIANT_WORDS = (
    "adidas alias always arms asbestos atlas bias boxers braces briefs canvas chaos christmas "
    "clothes cosmos diabetes does flats glasses goods graphics jeans lens longs mars means news "
    "odds overalls pants perhaps pilates series shorts slacks species spirits texas thermos tights "
    "trunks whereas xmas"
)
# Singulars whose plural adds "s", though the suffix rules would remove more or nothing.
_REGULAR_SINGULARS = (
    "ache aussie avalanche axe beanie bikini birdie bootie bowtie brasserie brassiere brioche "
    "brookie brownie budgie cache calorie capri chili cloche collie cookie crevasse cutie dhoti "
    "emoji foodie freebie ganache genie goalie goodie gouache headache hippie hoodie khaki kiwi "
    "kurti lacrosse lingerie maxi menu midi mini mousse moustache movie mustache necktie newbie "
    "niche nightie onesie patisserie pixie plushie quiche rookie safari sari scrunchie selfie ski "
    "smoothie sweetie tankini taxi tutu veggie zombie"
)
# Singulars whose plural adds "es", though the suffix rules would remove only "s".
_ES_SINGULARS = (
    "atlas bonus bus cactus canvas cargo domino echo flamingo gas hero lens mango mosquito octopus "
    "potato superhero thermos tomato virus volcano waltz"
)
_VES_SINGULARS = "bookshelf calf elf half headscarf hoof leaf loaf scarf shelf wolf"
_SINGULARS_BY_PLURAL = {
    **{word: word for word in _INVARIANT_WORDS.split()},
    **{f"{word}s": word for word in _REGULAR_SINGULARS.split()},
    **{f"{word}es": word for word in _ES_SINGULARS.split()},
    **{f"{word[:-1]}ves": word for word in _VES_SINGULARS.split()},
    "knives": "knife",
    "quizzes": "quiz",
}


def singularise_word(word: str) -> str:
    """Return the singular of the normalised `word`, or `word` if it is not a simple plural."""
    if not _PLURAL_PATTERN.fullmatch(word):
        return word
    if singular := _SINGULARS_BY_PLURAL.get(word):
        return singular
    if word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > len("ties") and word[-4] not in "aeiou":
        return f"{word[:-3]}y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes")) else word[:-1]


def list_word_forms(singular: str) -> list[str]:
    """Return `singular`, followed by every word that `singularise_word` maps to it."""
    plurals = [f"{singular}{suffix}" for suffix in ("s", "es", "zes")]
    plurals += [f"{singular[:-1]}ies", f"{singular[:-1]}ves", f"{singular[:-2]}ves"]
    return [singular, *(word for word in plurals if singularise_word(word) == singular != word)]
