"""A request's failure, with the status code that TensorFlow Serving would give it."""

from grpc import StatusCode

from pipeline.errors import CutlineError


class ServingError(CutlineError):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def invalid(message: str) -> ServingError:
    return ServingError(StatusCode.INVALID_ARGUMENT, message)
