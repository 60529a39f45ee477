"""What the connector exports to Prometheus. No label holds an identifier."""

from prometheus_client import Counter, Gauge

OUTCOMES = {"A": "accepted", "E": "error", "R": "rejected"}
"""By the second letter of an acknowledgement's code."""

MESSAGES = Counter("secondread_hl7_messages", "Messages from the LIS.", ["outcome"])
RESULTS_SENT = Counter("secondread_hl7_results_sent", "Results sent to the LIS.", ["outcome"])
UNSENT = Gauge("secondread_unsent_results", "Results that the LIS has not yet accepted.")
OLDEST_UNSENT = Gauge("secondread_oldest_unsent_result_age_seconds", "Since the oldest was issued.")
SLIDES = Counter("secondread_connector_slides", "Slides dealt with.", ["outcome"])
UNMATCHED = Gauge("secondread_unmatched_slides", "Slides in the unmatched list.", ["task"])
OLDEST_UNMATCHED = Gauge(
    "secondread_oldest_unmatched_slide_age_seconds", "Since the oldest was listed.", ["task"]
)
TASK_UP = Gauge("secondread_connector_task_up", "Whether a task's latest round worked.", ["task"])

for _outcome in OUTCOMES.values():
    MESSAGES.labels(_outcome)
    RESULTS_SENT.labels(_outcome)
MESSAGES.labels("unauthenticated")
RESULTS_SENT.labels("unanswered")
for _outcome in ("submitted", "skipped", "dismissed"):
    SLIDES.labels(_outcome)


def leave_to_the_leader() -> None:
    """Only the replica that holds the lease knows what waits."""
    UNSENT.set(0)
    OLDEST_UNSENT.set(0)
    UNMATCHED.clear()
    OLDEST_UNMATCHED.clear()
