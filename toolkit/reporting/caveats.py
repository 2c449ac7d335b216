"""Writes a report's caveats, and its account of how the figures were computed."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from toolkit import counting
from toolkit.counting import ENOUGH_CHECKS, FieldCounter, Score, Search, percent
from toolkit.reporting.background import Background
from toolkit.reporting.highlights import Highlights
from toolkit.reporting.names import (
    counted,
    day_name,
    periods_name,
    scope_of,
    series,
    words,
)

# Unanswered rows are mentioned at the top from this share of all rows.
_MANY_UNANSWERED = 0.02
# So are copies, from this share, or if this many rows have the same text.
_MANY_COPIES, _MANY_OF_ONE_TEXT = 0.02, 5
_MOST_CODES = 12


def caveats(search: Search) -> Iterator[str]:
    """Yield a sentence for each limit of the figures, such as unchecked answers or missing rows."""
    yield from _about_checks(search)
    yield from _about_codes(search)
    yield from _about_rows(search)
    yield from _about_dates(search)
    if search.scope.score is not None:
        yield from search.scores.notes
    for score in (measure for measure in search.measures if measure.is_score):
        if without_text := int((score.inside & ~search.inside).sum()):
            yield (
                f"The average score counts all {score.inside.sum():,} rows that have a score, "
                f"including {without_text:,} with no analysed text."
            )


def warnings(highlights: Highlights, background: Background) -> Iterator[str]:
    """Yield short forms of the most important caveats, for the top of the brief."""
    search, main, nouns = highlights.search, highlights.main, f"{background.noun}s"
    if is_draft(search):
        how = "too little is checked" if search.answers.checks else "nobody has checked it"
        yield f"Software sorted the {nouns} by theme, and {how}."
        yield "Percentages and rankings may be wrong."
    elif not any(map(_is_checked, search.counters)):
        checked = "too few are checked" if search.answers.checks else "nobody has checked them"
        yield f"The figures rest on a language model's answers, and {checked}."
    if main and main is highlights.themes and not search.complaints and not highlights.tones:
        yield "A mention may be for or against."
    if main and (unreliable := [f"“{value}”" for value in main.unreliable]):
        verb = "are" if unreliable[1:] else "is"
        yield f"{series(unreliable, 2)} {verb} often misidentified, and left out of the findings."
    if (score := highlights.score) and (change := score.scale_change):
        left_out = counted(score.rows_on_other_scale, background.noun)
        when = f" in {change.day.year}" if isinstance(change.day, date) else ""
        yield f"The rating scale apparently changed{when}, so averages omit {left_out}."
    if search.copies.rows > _MANY_COPIES * search.inside.sum():
        yield f"{search.copies.rows:,} {nouns} are copies of others."
    statuses = _statuses(search)
    missing = statuses["failed"] + statuses["pending"]
    if missing > _MANY_UNANSWERED * (asked := statuses["answered"] + missing):
        yield f"{missing:,} of {asked:,} {nouns} were not analysed."
    elif background.is_partial:
        yield f"Only the table's first {nouns} were analysed."


def is_draft(search: Search) -> bool:
    """Return whether the report must be labelled as a draft.

    It must if the codes came from the matcher, which picks them by similarity of meaning, and
    people have checked too few rows to measure its accuracy.
    """
    return any(not counter.has_intervals for counter in search.counters)


def facts(search: Search, of_the_run: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return (label, text) pairs for the report's method section.

    They describe the rows used and left out, the accuracy and the tests. `of_the_run` has further
    pairs to include, such as the model and the cost.
    """
    scope, statuses = search.scope, _statuses(search)
    answered = [f"{statuses.pop('answered'):,} answered", *scope_of(None, scope.where)]
    answered += [f"weighted by the column “{scope.weight}”"] * (scope.weight is not None)
    left_out = ", ".join(f"{rows:,} {why}" for why, rows in statuses.items() if rows)
    checked = [counter.field.name for counter in search.counters if counter.basis["checks"]]
    checked = [name for name in checked if counting.can_score(search.answers, name)]
    accuracy = " ".join(_accuracy(counting.score(search.answers, name)) for name in checked)
    return [
        ("Rows", "; ".join(answered)),
        ("Rows left out", _with_unscored(search, left_out)),
        *([("Compared with", search.baseline.name)] if search.baseline else []),
        *of_the_run,
        ("Accuracy", accuracy or "Unknown: no random sample was checked"),
        ("Tests", " ".join(_about_the_tests(search))),
    ]


def _with_unscored(search: Search, left_out: str) -> str:
    """Return the text for "Rows left out" in the report's method section.

    `left_out` describes the rows that have no answer, as in "3 failed". If the average score rests
    on a different set of rows, the text also says which rows that average leaves out.
    """
    score = next((measure for measure in search.measures if measure.is_score), None)
    if not score or np.array_equal(score.inside, search.inside):
        return left_out or "None"
    total, used = int(search.answers.meeting(search.scope.where).sum()), int(score.inside.sum())
    other_scale = score.rows_on_other_scale if score.scale_change else 0
    reasons = {"on another scale": other_scale, "with no usable score": total - used - other_scale}
    unscored = " and ".join(f"{rows:,} {why}" for why, rows in reasons.items() if rows > 0)
    return (
        f"From the average score: {unscored or 'none'}, which leaves {used:,} of {total:,}. "
        f"From the figures about the text: {left_out or 'none'}."
    )


def about_tones(highlights: Highlights) -> Iterator[str]:
    """Yield a warning if complaints about a theme go with a higher score, or praise with a lower.

    That pattern suggests that the model often confuses complaints with praise for the theme.
    """
    if named := [f"“{value}”" for value in dict.fromkeys(x.value for x in highlights.contrary)]:
        yield (
            f"For {series(named)}, complaints go with a higher score or praise with a lower one. "
            "That suggests that their tone is often misidentified, so check some of those rows."
        )


def _is_checked(counter: FieldCounter) -> bool:
    """Return whether people have checked enough of a field's answers to rely on its shares.

    That is so if every row is checked, or if a checked random sample is large enough to adjust the
    shares for the model's errors.
    """
    return bool(counter.corrected and counter.basis["checks"]) or not counter.sample.rows_left


def _about_checks(search: Search) -> Iterator[str]:
    if is_draft(search):
        how = "Too few rows have been" if search.answers.checks else "No rows have been"
        yield (
            f"This is a draft. {how} checked by a person, so any figure about a theme may be far "
            f"off. A review of {ENOUGH_CHECKS} or more random rows would show how far."
        )
    elif not any(checks.values for checks in search.answers.checks.values()):
        yield (
            "Nobody has checked these answers, so the figures carry the model's errors. "
            f"A review of {ENOUGH_CHECKS} or more random rows would correct them."
        )
    else:
        yield from filter(None, map(_too_few_checks, search.counters))
    if uncovered := max((each.basis["uncovered"] for each in search.counters), default=0):
        yield (
            f"The random checks were not drawn from {uncovered:,} of the rows. Those rows are "
            "corrected on the assumption that the model makes the same errors in them."
        )


def _too_few_checks(counter: FieldCounter) -> str:
    basis, field = counter.basis, words(counter.field.name, within=True)
    if basis["corrected"] and basis["checks"]:
        return ""
    if not counter.checks.values:
        return f"Nobody has checked the answers for {field}, so they carry the model's errors."
    too_few = f"Too few answers for {field} are checked to correct for the model's errors."
    if basis["missing"]:
        return f"{too_few} That takes {basis['missing']} more, drawn at random."
    return too_few if counter.corrected else ""


def _about_codes(search: Search) -> Iterator[str]:
    for counter in search.counters:
        field = words(counter.field.name)
        field = "" if field in ("Code", "Codes") else f"{field.lower()} "
        if unreliable := counter.unreliable:
            named = [f"{field}“{value}” (F1 {f1:.2f})" for value, f1 in unreliable.items()]
            these, them = ("these", "them") if named[1:] else ("this", "it")
            yield (
                f"Needs work: {series(named, _MOST_CODES)}. The checks show that the model often "
                f"gets {these} wrong, so no finding is about {them}. A clearer definition may help."
            )
        if named := [f"{field}“{value}”" for value in counter.uncorrected_codes]:
            yield (
                f"New or redefined since the checks were made: {series(named, _MOST_CODES)}. Those "
                "figures are not corrected until the review has asked about them."
            )


def _about_rows(search: Search) -> Iterator[str]:
    statuses = _statuses(search)
    answered, failed, pending = (statuses[name] for name in ("answered", "failed", "pending"))
    if failed + pending > _MANY_UNANSWERED * (asked := answered + failed + pending):
        why = "they failed" if not pending else "they are pending"
        why = f"{failed:,} failed, {pending:,} pending" if failed and pending else why
        yield (
            f"{failed + pending:,} of {asked:,} rows have no answer ({why}) and are left out. "
            "They may differ from the rest."
        )
    if (search.answers.population or 0) > len(search.inside):
        yield (
            f"These rows are a random sample of the table's {search.answers.population:,}, and "
            "numbers of rows are those of the sample."
        )
    copies = search.copies
    if copies.rows > _MANY_COPIES * answered or copies.most >= _MANY_OF_ONE_TEXT:
        yield (
            f"{counted(copies.rows, 'row')} repeat the text of another row word for word (one "
            f"text is there {copies.most:,} times). The shares count every row, but the tests "
            "count each repeated text once."
        )


def _about_dates(search: Search) -> Iterator[str]:
    numbers, days = search.stray_dates
    if numbers:
        dates = series([day_name(day) for day in sorted(set(days))], most=3)
        rows = f"row{'s' * (len(numbers) > 1)} {series([str(number) for number in numbers], 3)}"
        yield (
            f"Some dates lie far from all the others and look like mistakes: {dates}, in {rows}. "
            "They are left out of the figures over time."
        )
    timeline = search.timeline
    if timeline and timeline.too_new is not None:
        last = periods_name([timeline.too_new], timeline.column, timeline.unit)
        yield (
            f"The last {timeline.unit}, {last}, is still running and has too few rows to test, so "
            "changes are measured up to the one before."
        )


def _about_the_tests(search: Search) -> Iterator[str]:
    tests = sum(search.tests.values()) + sum(search.measured.tests.values())
    yield (
        f"{tests:,} comparisons were tested, strictly enough that on average at most 1 in 20 "
        "of the reported differences is due to chance."
    )
    if search.respondents is None:
        yield "Rows are taken as independent, as if a different person wrote each one."
    else:
        column = words(search.scope.respondent, within=True)
        people = counted(search.respondents, "respondent")
        yield f"The rows are from {people}, by {column}, and each counts once in a test."
    if search.copies.rows:
        yield f"Repeated texts count once, which sets aside {counted(search.copies.rows, 'row')}."
    if search.scope.by:
        columns = series([words(spec, within=True) for spec in search.scope.by])
        yield f"A finding must also hold among rows with the same {columns}, where that applies."


def _statuses(search: Search) -> dict[str, int]:
    found = search.answers.frame["status"][
        search.answers.meeting(search.scope.where)
    ].value_counts()
    names = {"failed": "error", "pending": "pending", "blank": "skipped"}
    names["non-answers, such as “n/a”"] = "non-answer"
    others = {name: int(found.get(status, 0)) for name, status in names.items()}
    return {"answered": int(search.inside.sum()), **others}


def _accuracy(score: Score) -> str:
    checks = f"on {score.checked:,} random checks; Cohen's kappa {score.kappa:.2f}"
    right = f"right ({percent(score.low)} to {percent(score.high)})"
    if score.confusion is None:
        whole = f"{percent(score.accuracy)} of lists wholly {right}"
        return f"{words(score.field)}: F1 {score.f1:.2f} {checks}; {whole}."
    return f"{words(score.field)}: {percent(score.accuracy)} {right} {checks}."
