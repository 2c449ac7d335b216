import pandas as pd
import pytest

from toolkit.text.non_answers import is_non_answer

NON_ANSWERS = """
Nothing | n/a | N.A. | #N/A | (blank) | Did not answer | idk | - | ??? | xxx | <p>None</p>
No, nothing comes to mind right now. Thanks! | I don\u2019t know | i dont know, sorry
No sé | Ninguno, gracias | Não sei | R.A.S. | Rien à signaler | Weiß nicht | KEINE AHNUNG
Non lo so | n.v.t. | Nie wiem | Не знаю. | Bilmiyorum | لا أعرف | कुछ नहीं | 没有。 | 特になし
잘 모르겠어요 | Không có gì | ไม่มีค่ะ | Tidak ada
"""
ANSWERS = """
Nothing worked | Nothing special | No complaints | No parking | Not sure why it crashes | Thanks
I don't know how to log in | Support did not answer | None of the lifts work | No answer in 3 days
Nada funciona | Rien ne marche | Nichts geht | Ничего не работает | 没有停车位 | 何も動かない
ok | Yes | Pass | TV | 5 | 0 | $$$ | !!! | :( | No :( | 👍 | No 🚗 | Sorry
"""


def listed(texts):
    return [text.strip() for line in texts.strip().splitlines() for text in line.split("|")]


def test_non_answers_are_recognised_in_many_languages():
    assert [text for text in listed(NON_ANSWERS) if not is_non_answer(text)] == []


def test_real_answers_are_not():
    assert [text for text in [*listed(ANSWERS), "", "  "] if is_non_answer(text)] == []


@pytest.mark.parametrize(("column", "count"), [("q4_issues", 0), ("q13_ideas", 22)])
def test_a_real_survey_loses_no_short_answer(shared, column, count):
    texts = pd.read_csv(shared / "data/city_survey.csv", keep_default_na=False)[column]
    caught = texts[texts.map(is_non_answer)]
    assert len(caught) == count
    assert all(caught.str.match(r"(?i)(im )?(no|idk|unsure|na$|don't know|[.?]$)"))
