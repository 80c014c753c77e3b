"""Which words of an English caption name a class."""

import re
from collections.abc import Iterable

from mmicl.io.text import words

# English seldom says "person", and a text encoder puts "boy" no nearer to that word than "photo".
PEOPLE = (
    "person people human man men woman women boy girl child children kid baby toddler teen teenager adult guy lady "
    "someone somebody crowd mother father player rider worker"
)
NEGATION = re.compile(r" (?:no|not|without) (?:(?:a|an|any|the|his|her|its|their) )?\w+(?= )")


def spellings(name: str) -> set[str]:
    """The phrases that name a class for sure: singular and plural, and for people the usual words."""
    phrase = " ".join(words(name))
    singulars = {phrase, phrase.removesuffix("s")} - {""}
    if phrase.removesuffix("s") in PEOPLE.split()[:3]:
        singulars.update(PEOPLE.split())
    plurals = {re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch|sh)$", r"\1e", each)) + "s" for each in singulars}
    return singulars | plurals


def plain_text(captions: Iterable[str], without: Iterable[str] = ()) -> str:
    """The captions' words, with a space before and after each, so that ``f" {phrase} " in text`` finds a phrase.

    What they deny ("no dog") is left out, and so are the phrases ``without``.
    """
    text = NEGATION.sub("", f" {' . '.join(' '.join(words(caption)) for caption in captions)} ")
    for phrase in without:
        text = text.replace(f" {phrase} ", " . ")
    return text
