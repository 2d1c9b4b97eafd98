"""A request's failure, with the status code that TensorFlow Serving would give it."""

import re

from grpc import StatusCode

from pipeline.errors import CutlineError

# TF Serving's batch scheduler, gRPC's limit on a message, and TensorFlow's allocator.
_TOO_LARGE = re.compile(r"larger than max|OOM when allocating")


class ServingError(CutlineError):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_too_large(self) -> bool:
        """Whether a request with fewer videos may be taken."""
        codes = StatusCode.INVALID_ARGUMENT, StatusCode.RESOURCE_EXHAUSTED
        return self.code in codes and bool(_TOO_LARGE.search(str(self)))

    @property
    def is_overload(self) -> bool:
        """TF Serving has no thread for the request, or either server has no place in its queue."""
        if self.code == StatusCode.RESOURCE_EXHAUSTED:
            return not self.is_too_large
        return self.code == StatusCode.UNAVAILABLE and "batch scheduling queue" in str(self)


def invalid(message: str) -> ServingError:
    return ServingError(StatusCode.INVALID_ARGUMENT, message)
