"""Step 2: the audit of the bare meter."""

from dataclasses import replace

from loadveil.app.forms import Form
from loadveil.app.steps.protocol import Step, StepInputs, StepResult, export_report, export_summary
from loadveil.evaluation.auditing import audit
from loadveil.report.auditing.page import build_audit_page

_COMMANDS_SECTION = "What can be done"  # it names commands, for which the page has steps


def _audit_home(inputs: StepInputs) -> StepResult:
    result = replace(audit(inputs.home.trace), simulated=inputs.upload.is_simulated)
    page = build_audit_page(result)
    return StepResult(
        replace(page, sections=[x for x in page.sections if x.title != _COMMANDS_SECTION]),
        inputs.home.build_command("audit", output="audit.html"),
        [export_report("audit", page, inputs), export_summary("audit", result.summary())],
    )


STEP = Step(
    "audit",
    "What it reveals",
    "What does it give away?",
    "Loadveil attacks your readings as anyone who holds them could.",
    "Attacking the readings",
    lambda _: Form([], "Run the audit"),
    _audit_home,
    has_inputs=False,
)
