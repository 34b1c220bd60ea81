"""What `classify` says on standard error once it is done."""

import logging

from setsc.cli.terminal import err, say, table
from setsc.reports.findings import blank_share
from setsc.reports.results import NEVER_CHECKED, Classified
from setsc.reports.shares import Shares
from setsc.reports.summary import BLANK, Summary
from setsc.wording import counted

log = logging.getLogger(__name__)

_LABELS_SHOWN = 60


def show_counts(result: Classified, estimating: bool) -> None:
    summary = result.summary
    shares = result.shares
    if summary.total.documents > 1:
        _show_table(summary, shares, result.profile.never_checked)
    cut = f"{summary.cut:,} cut"
    if summary.cut and result.profile.is_fitted:
        cut += " (as the profile was made to)"
    work = f"{counted(result.pairs_scored, 'pair')} scored, {result.pairs_reused:,} from the cache"
    say(f"{counted(summary.total.documents, 'document')}, {cut}; {work}.")
    for sentence, _ in result.answers:
        say(str(sentence))
    _qualify(result, estimating)


def _show_table(summary: Summary, shares: Shares, never_checked: list[str]) -> None:
    total = summary.total
    ranked = sorted(range(len(summary.names)), key=lambda label: -total.count(label))
    header = ["Label", "Count", "Weighted share" if summary.asked.weight else "Share"]
    header += ["Positive", "Negative"] if summary.has_tones else []
    header += ["True share, estimated"] if shares.are_estimated else []

    def row(label: int) -> list[str]:
        name = summary.columns[label]
        cells = [f"{name} ({NEVER_CHECKED})" if name in never_checked else name]
        cells += [f"{total.count(label):,}", f"{total.counted_share(label):.1%}"]
        if summary.has_tones and label < shares.scored:
            cells += [f"{count:,}" for count in total.tones(label)]
        if estimate := shares.estimate(label):
            cells.append("{:.1%} ({:.1%} to {:.1%})".format(*estimate))
        return cells

    rows = list(map(row, dict.fromkeys([*ranked[:_LABELS_SHOWN], summary.no_label])))
    if total.blank:
        rows.append([BLANK, f"{total.blank:,}", f"{blank_share(total):.1%}"])
    err.print()
    table(header, rows, console=err)
    if len(ranked) > _LABELS_SHOWN:
        say(f"… and {len(ranked) - _LABELS_SHOWN:,} more labels; --summary FILE saves them all.")
    err.print()


def _qualify(result: Classified, estimating: bool) -> None:
    """What the reader of the figures has to know."""
    summary = result.summary
    if summary.total.blank:
        log.info("%s", summary.about_blanks)
    if summary.unreadable:
        rows = counted(summary.unreadable, "row")
        log.warning("%s could not be read or scored; see `error` in the output.", rows)
    if not result.profile.record.calibrated:
        say("The probabilities are uncalibrated. `setsc calibrate` fits them to your examples.")
    elif estimating and not result.shares.are_estimated:
        say(
            "This profile has no record of random dev rows, so the estimated shares are left "
            "empty. Calibrate on a sheet from `setsc sample`, or with --random if your rows are "
            "a random sample."
        )
    if estimating and result.shares.about_unseen:
        log.warning("%s", result.shares.about_unseen)
    if result.outcome and result.outcome.left_out:
        rows = counted(result.outcome.left_out, "row")
        say(f"The effects on {result.outcome.column} leave out {rows} with no number or no text.")
    for warning in result.warnings:
        log.warning("%s", warning)
    if summary.corrected:
        say(f"{counted(summary.corrected, 'document')} got your own labels.")
