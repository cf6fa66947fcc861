"""The names of the built-in steps, which are also the names of their assets."""

ANNOTATIONS = "annotations"
SYNCED_SESSIONS = "synced_sessions"
VALIDATION_METRICS = "validation_metrics"
SESSION_PROFILE = "session_profile"
DRIFT = "drift"
LABEL_SUSPECTS = "label_suspects"


def cache_name(recipe: str) -> str:
    return f"lmdb_cache_{recipe}"


def predictions_name(model: str) -> str:
    return f"predictions_{model}"


def session_metrics_name(model: str) -> str:
    return f"session_metrics_{model}"


def model_name(model: str) -> str:
    return f"model_{model}"


def calibration_name(model: str) -> str:
    return f"calibration_{model}"
