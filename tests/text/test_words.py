"""Words in many scripts."""

import pytest

from toolkit.text.words import join_words, listed, split_words, stemmer, stop_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Check-in wasn’t quick - 2 hours!", "Check-in|wasn't|quick|-|2|hours|!"),
        ("amable y servicial", "amable|y|servicial"),
        ("l'hôtel dell'albergo", "l|'|hôtel|dell|'|albergo"),
        ("スタッフの対応", "スタッフ|の|対応"),
        ("酒店的位置", "酒店|的|位置"),
        ("พนักงานบริการดี", "พนักงาน|บริการ|ดี"),
        ("a \ud83d 😀 b", "a|?|😀|b"),
    ],
)
def test_text_is_split_into_whole_words(text, words):
    assert split_words(text) == words.split("|")


def test_words_are_joined_and_listed_as_their_language_does():
    assert [join_words(["car", "park"]), join_words(["駐車", "場"])] == ["car park", "駐車場"]
    assert listed(["Preis", "Lage", "Personal"], "de") == "Preis, Lage und Personal"
    assert listed(["a", "b", "c"], "en") == "a, b and c"
    assert listed(["a", "b"], "zxx") == "a, b"


def test_stems_and_stop_words_follow_the_language():
    assert stemmer("ru")("доставку") == stemmer("ru")("доставка") != "доставка"
    assert stemmer("th")("บริการ") == "บริการ"
    assert "y" in stop_words("es")
    assert not stop_words("zxx")
