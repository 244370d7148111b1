"""Messages between a window and its own worker."""

import pickle
from typing import IO, Any

import numpy as np


def send(message: object, pipe: IO[bytes]) -> None:
    arrays: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=arrays.append)
    pickle.dump((body, [array.raw().nbytes for array in arrays]), pipe)
    for array in arrays:
        pipe.write(array.raw())
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    return opened(*sealed(pipe))


def opened(body: bytes, arrays: list[np.ndarray]) -> Any:
    """This imports modules, so it is not for a second thread."""
    return pickle.loads(body, buffers=arrays)


def sealed(pipe: Any) -> tuple[bytes, list[np.ndarray]]:
    """Raises EOFError if the other side has gone. Images are read straight into numpy's memory, which is quicker."""
    body, sizes = pickle.load(pipe)
    arrays = [np.empty(size, np.uint8) for size in sizes]
    if [pipe.readinto(array) for array in arrays] != sizes:
        raise EOFError
    return body, arrays
