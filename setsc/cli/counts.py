"""What `classify` says on standard error once it is done."""

import logging

from setsc.cli.terminal import err, say, table
from setsc.reports.shares import GROUPS_ASSUME, Shares, outdated_warning
from setsc.reports.summary import Summary
from setsc.wording import counted
from setsc.workflows.classify import Classified

log = logging.getLogger(__name__)

_LABELS_SHOWN = 60


def show_counts(result: Classified, estimating: bool) -> None:
    summary = result.summary
    shares = Shares(result.profile.residuals)
    if summary.total.documents > 1:
        _show_table(summary, shares)
    cut = f"{summary.cut:,} cut" + (" (--long max reads them whole)" if summary.cut else "")
    work = f"{counted(result.pairs_scored, 'pair')} scored, {result.pairs_reused:,} from the cache"
    say(f"{counted(summary.total.documents, 'document')}, {cut}; {work}.")
    _qualify(result, shares, estimating)


def _show_table(summary: Summary, shares: Shares) -> None:
    total = summary.total
    ranked = sorted(summary.names, key=lambda name: -total.counts[name])
    counts = [(name, total.counts[name]) for name in ranked[:_LABELS_SHOWN]]
    counts.append(("(no label)", summary.unlabelled))
    if total.blank:
        counts.append(("(blank)", total.blank))
    rows = []
    for name, count in counts:
        rows.append([name, f"{count:,}", f"{count / total.documents:.1%}"])
        if found := shares(name, total):
            rows[-1].append("{:.1%} ({:.1%} to {:.1%})".format(*found))
    header = ["Label", "Count", "Share"]
    if shares.residuals:
        header.append("True share, estimated")
    err.print()
    table(header, rows, console=err)
    if len(ranked) > _LABELS_SHOWN:
        say(f"… and {len(ranked) - _LABELS_SHOWN:,} more labels; --summary FILE saves them all.")
    err.print()


def _qualify(result: Classified, shares: Shares, estimating: bool) -> None:
    """What the reader of the figures has to know."""
    summary = result.summary
    if summary.total.blank:
        log.warning("%s", summary.about_blanks)
    if summary.unreadable:
        rows = counted(summary.unreadable, "row")
        log.warning("%s could not be read; see `error` in the output.", rows)
    if not result.profile.calibrated:
        say("The probabilities are uncalibrated. `setsc calibrate` fits them to your examples.")
    elif estimating and not shares.residuals:
        say(
            "This profile has no record of random dev rows, so the estimated shares are left "
            "empty. Run `setsc calibrate` again to get them."
        )
    elif summary.by:
        say(GROUPS_ASSUME)
    for warning in filter(None, [shares.warning(summary.total), outdated_warning(result.outdated)]):
        log.warning("%s", warning)
    if summary.corrected:
        say(f"{counted(summary.corrected, 'document')} got your own labels.")
