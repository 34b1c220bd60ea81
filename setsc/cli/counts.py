"""What `classify` says on standard error once it is done."""

import logging

from setsc.cli.terminal import err, say, table
from setsc.reports.corpus import NEVER_CHECKED, Classified
from setsc.reports.shares import Shares
from setsc.reports.summary import Summary
from setsc.wording import counted

log = logging.getLogger(__name__)

_LABELS_SHOWN = 60


def show_counts(result: Classified, estimating: bool) -> None:
    summary = result.summary
    shares = result.shares
    if summary.total.documents > 1:
        _show_table(summary, shares, result.profile.never_checked)
    cut = f"{summary.cut:,} cut" + (" (--long max reads them whole)" if summary.cut else "")
    work = f"{counted(result.pairs_scored, 'pair')} scored, {result.pairs_reused:,} from the cache"
    say(f"{counted(summary.total.documents, 'document')}, {cut}; {work}.")
    for finding in result.headlines:
        say(finding.wording.format(*finding.names(summary)))
    _qualify(result, estimating)


def _show_table(summary: Summary, shares: Shares, never_checked: list[str]) -> None:
    total = summary.total
    ranked = sorted(range(len(summary.names)), key=lambda label: -total.given[label])

    def row(name: str, count: int) -> list[str]:
        name = f"{name} ({NEVER_CHECKED})" if name in never_checked else name
        return [name, f"{count:,}", f"{count / total.documents:.1%}"]

    rows = []
    for label in ranked[:_LABELS_SHOWN]:
        rows.append(row(summary.names[label], total.given[label]))
        if estimate := shares.estimate(label):
            rows[-1].append("{:.1%} ({:.1%} to {:.1%})".format(*estimate))
    rows.append(row("(no label)", summary.unlabelled))
    if total.blank:
        rows.append(row("(blank)", total.blank))
    header = ["Label", "Count", "Share"]
    if shares.are_estimated:
        header.append("True share, estimated")
    err.print()
    table(header, rows, console=err)
    if len(ranked) > _LABELS_SHOWN:
        say(f"… and {len(ranked) - _LABELS_SHOWN:,} more labels; --summary FILE saves them all.")
    err.print()


def _qualify(result: Classified, estimating: bool) -> None:
    """What the reader of the figures has to know."""
    summary = result.summary
    if summary.total.blank:
        log.warning("%s", summary.about_blanks)
    if summary.unreadable:
        rows = counted(summary.unreadable, "row")
        log.warning("%s could not be read or scored; see `error` in the output.", rows)
    if not result.profile.record.calibrated:
        say("The probabilities are uncalibrated. `setsc calibrate` fits them to your examples.")
    elif estimating and not result.shares.are_estimated:
        say(
            "This profile has no record of random dev rows, so the estimated shares are left "
            "empty. Run `setsc calibrate` again to get them."
        )
    for warning in result.warnings:
        log.warning("%s", warning)
    if summary.corrected:
        say(f"{counted(summary.corrected, 'document')} got your own labels.")
