"""The table of a paper's claims, with the paper's values beside ours."""

from collections.abc import Sequence

from loadveil.papers.claims import Claim
from loadveil.report.blocks import Table


def tabulate_claims(claims: Sequence[Claim], caption: str) -> Table:
    """``caption`` defines the quantities, and says what the intervals are taken over."""
    return Table(
        ("The paper says", "Verdict", "Rule", "Paper", "Measured"),
        [
            (
                f"{claim.source}: {claim.statement}",
                claim.verdict,
                claim.test,
                claim.paper_value or "no number",
                claim.measured,
            )
            for claim in claims
        ],
        f"{caption} A claim held if its whole interval meets the rule, failed if none of it does, "
        "and is otherwise unclear. It is withheld if this run cannot measure it.",
        marked=[row for row, claim in enumerate(claims) if claim.verdict == "held"],
        text_columns=5,
    )
