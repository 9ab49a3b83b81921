"""Figures as Markdown."""

import re

HEADINGS = [
    "Incidents found",
    "False alerts an entity-day",
    "Normal time in an incident",
    "AUC-PR",
    "NAB score",
]


def cells(figures, has_nab=True):
    found, false_a_day, open_share, auc_pr, nab, _ = figures
    return [
        f"{found:.1%}",
        f"{false_a_day:.2f}",
        f"{open_share:.1%}",
        f"{auc_pr:.3f}",
        f"{nab:.1f}" * has_nab,
    ]


def target(figure, bound, spec, at_most=False):
    is_met = figure <= bound if at_most else figure >= bound
    return f"{'≤' if at_most else '≥'} {bound:{spec}}: {'met' if is_met else '**missed**'}"


def table(headings, rows):
    lines = [f"| {' | '.join(row)} |\n" for row in (headings, *rows)]
    return "".join([lines[0], "|---" * len(headings) + "|\n", *lines[1:]])


def replace_table(page, name, new):
    """In a page's text, the table that follows the comment `<!-- name -->`."""
    page, replaced = re.subn(rf"(<!-- {name} -->\n\n)(\|.*\n)+", lambda match: match[1] + new, page)
    if replaced != 1:
        raise ValueError(f"The page needs one table after the comment <!-- {name} -->, not {replaced}.")
    return page
