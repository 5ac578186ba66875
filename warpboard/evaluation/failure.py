"""The exception that ends a job with an outcome other than `correct`."""

from warpboard.evaluation.records import Outcome


class Failure(Exception):
    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome: Outcome = outcome
        self.message = message.encode(errors="replace").decode()  # no lone surrogates
