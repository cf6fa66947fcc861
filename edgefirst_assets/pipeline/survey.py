"""The released import path of the survey."""

from edgefirst_assets.pipeline.planning.survey import survey, survey_session
from edgefirst_assets.pipeline.status import SessionStatus, State, StepStatus, problems

__all__ = ["SessionStatus", "State", "StepStatus", "problems", "survey", "survey_session"]
