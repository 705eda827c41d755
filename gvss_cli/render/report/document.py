"""The report as one HTML document, and its verdicts as a page for the terminal."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import from_micros, iso, now
from gvss_cli.ranking.ranks import Ranking
from gvss_cli.render import figures
from gvss_cli.render.html import html_templates
from gvss_cli.render.left_out import left_out_sentence
from gvss_cli.render.page import Block, Details, Page, Table, Tone, Toned, printable
from gvss_cli.render.report.frontier import rank_charts
from gvss_cli.render.report.heat_maps import SHADES
from gvss_cli.render.report.sections import AUDIT, Overview, Section, Standing

LABELS = {
    Standing.ATTENTION: Toned("Needs attention", Tone.BAD),
    Standing.UNSETTLED: Toned("Not settled", Tone.UNSURE),
    Standing.GOOD: Toned("Good", Tone.GOOD),
    Standing.INFORMATION: Toned("Information"),
    Standing.NO_ANSWER: Toned("No answer", Tone.FAINT),
}
# A cell can be a whole prompt that was mapped by mistake.
_LONGEST_NAME, _LONGEST_TEXT = 80, 1200
_MOST_GROUPS = 12
_QUOTED_FIELD = re.compile(r"`([a-z_]+)`")


@dataclass(frozen=True)
class SectionSummary:
    name: str
    question: str
    status: Standing
    answer: str
    next_steps: Sequence[str]
    excluded: dict[str, int]


def summaries(sections: Sequence[Section]) -> list[SectionSummary]:
    return [
        SectionSummary(
            s.topic.name, s.topic.question, s.standing, s.page.answer, s.page.next_steps, s.notes.excluded
        )
        for s in sections
    ]


def headline(sections: Sequence[Section]) -> Toned:
    """Never an all-clear for questions that the logs could not answer."""
    counts = Counter(section.standing for section in sections)
    attention, unsettled, silent = (
        counts[standing] for standing in (Standing.ATTENTION, Standing.UNSETTLED, Standing.NO_ANSWER)
    )
    if any(section.topic is AUDIT and section.standing is Standing.ATTENTION for section in sections):
        return Toned("These logs have errors, so read every other answer with care.", Tone.BAD)
    if attention:
        return Toned(f"{counted(attention, 'finding needs', 'findings need')} attention.", Tone.BAD)
    if silent == len(sections):
        return Toned("These records answer none of the questions.", Tone.UNSURE)
    for section in (section for section in sections if section.headline):
        return Toned(section.headline, Tone.UNSURE)
    if unsettled:
        questions = counted(unsettled, "question is", "questions are")
        return Toned(f"No problem is proven, but {questions} not settled.", Tone.UNSURE)
    if silent:
        return Toned(
            f"No problem was found, but {counted(silent, 'question has', 'questions have')} no answer."
        )
    return Toned("No problem was found.", Tone.GOOD)


def verdict_page(sections: Sequence[Section], written: str | None) -> Page:
    def table(of: Sequence[Section]) -> Table:
        return Table(
            ["Section", "Status", "Answer"], [[s.topic.title, LABELS[s.standing], s.summary] for s in of]
        )

    answered, silent = (
        [s for s in _by_urgency(sections) if s.is_answered],
        [s for s in sections if not s.is_answered],
    )
    blocks: list[Block] = [table(answered or silent)]
    if answered and silent:
        titles = listed((section.topic.title for section in silent), most=len(sections))
        blocks.append(
            Details([table(silent)], Toned(f"No answer for {titles}; --details says why.", Tone.FAINT))
        )
    verdict = headline(sections)
    steps = [f"Open {written} in a browser."] if written else []
    return Page(verdict.text, verdict.tone, blocks, steps, summaries(sections))


def html_of(template: str, **values: object) -> str:
    """Fills a template that extends frame.html, escaping all text."""
    environment = html_templates("render.report", "render", finalize=_shown)
    environment.filters |= {
        "name": lambda text: _cut(text, _LONGEST_NAME),
        "number": figures.number,
        "interval": figures.interval,
        "split_at_fields": _QUOTED_FIELD.split,
    }
    made = f"{now():%Y-%m-%d %H:%M} UTC"
    return environment.get_template(template).render(shades=SHADES, made=made, **values)


def report_html(overview: Overview, sections: Sequence[Section], title: str) -> str:
    return html_of(
        "report.html",
        title=title,
        headline=headline(sections),
        facts=_facts(overview),
        sections=_by_urgency(sections),
        labels=LABELS,
        commit=overview.commit,
    )


def rank_html(found: Ranking, page: Page, notes: Notes) -> str:
    charts = [chart for pick in found.picks[:_MOST_GROUPS] for chart in rank_charts(found, pick)]
    left_out = left_out_sentence(notes.excluded, has_details=False)
    return html_of("rank.html", page=page, charts=charts, warnings=notes.warnings, left_out=left_out)


def _by_urgency(sections: Sequence[Section]) -> list[Section]:
    """Findings first, then doubts, then the rest as they were. Those about the logs lead, since they bear on all."""
    urgency = {Standing.ATTENTION: 0, Standing.UNSETTLED: 1}
    return sorted(
        sections, key=lambda s: (urgency.get(s.standing, 2), s.standing in urgency and s.topic is not AUDIT)
    )


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _cut(printable(value), _LONGEST_TEXT)
    return value


def _cut(text: str, longest: int) -> str:
    """From the middle, since a version is at the end."""
    return text if len(text) <= longest else f"{text[: longest - 21]}…{text[-20:]}"


def _facts(overview: Overview) -> list[str]:
    """What the page rests on, with every option that narrowed it."""
    strata, facts = overview.strata, []
    if strata:
        cells = {cell.task_cell for cell in (overview.coverage.result or ([], []))[0]}
        facts.append(counted(sum(s.n for s in strata), f"{overview.parameters['traffic']} record"))
        facts += [counted(len({s.action for s in strata}), "provider version"), counted(len(cells), "cell")]
        times = [t for s in strata for t in (s.first_time, s.last_time) if t is not None]
        if times:
            days = dict.fromkeys(iso(from_micros(end(times)))[:10] for end in (min, max))
            facts.append(" to ".join(days))
    if overview.injections:
        facts.append(f"{counted(overview.injections, 'injection record')} stored")
    filters, scoring = overview.filters, overview.scoring
    limits = {"since": filters.since, "until": filters.until, "settled before": scoring.settled_before}
    facts += [f"{word} {iso(time.replace(microsecond=0))}" for word, time in limits.items() if time]
    facts += [f"where {field}={value}" for field, value in filters.where]
    if filters.pool_versions:
        facts.append("versions pooled")
    if scoring.missing == "random":
        facts.append("missing rewards assumed random")
    if evaluator := overview.parameters.get("evaluator"):
        facts.append(f"scored by {evaluator}")
    return facts
