"""The steps, in order."""

from loadveil.app.steps import auditing, comparing, reading, sharing

STEPS = frozendict({item.STEP.name: item.STEP for item in (reading, auditing, comparing, sharing)})
FIRST_STEP = reading.STEP
