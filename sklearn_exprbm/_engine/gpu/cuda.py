"""All that is particular to CUDA: finding a card, and replaying work on it."""

import gc
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property

import torch

Step = Callable[[], object]
_capture_lock = threading.Lock()  # A process captures one graph at a time.


def find(name: str) -> torch.device:
    """Return the card of this name, with its index, or say why there is none."""
    n_cards = torch.cuda.device_count()
    device = torch.device(name)
    if not torch.cuda.is_available():
        reason = "finds no GPU" if torch.version.cuda else "was built without CUDA"
    elif device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    elif device.index >= n_cards:
        reason = f"finds only cuda:0 to cuda:{n_cards - 1}"
    else:
        return device
    raise RuntimeError(
        f"device={name!r} cannot be used: PyTorch {torch.__version__} {reason}. Set "
        "device='cpu', which a fitted model allows too."
    )


def free_bytes(device: torch.device) -> int:
    """Count what is free, with what PyTorch has cached from earlier work."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def new_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Keep an old graph from being destroyed, which would invalidate a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def run_and_capture(
    step: Step, generator: torch.Generator, stream: torch.cuda.Stream
) -> Step:
    """Take a step, and return a function that takes another with one launch.

    The step must keep its state in tensors that it changes in place.
    """
    with _capture_lock, torch.cuda.device(generator.device):
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()  # Libraries set themselves up, which they cannot do in a capture.
        torch.cuda.current_stream().wait_stream(stream)
        if torch.__version__ < (2, 14):  # Later versions register it when it is used.
            graph.register_generator_state(generator)
        with (
            _without_garbage_collection(),
            torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
        ):
            step()  # This one is recorded, and does not run.
    return graph.replay


class Graphs:
    """Runs steps, from a graph once their kind has come twice, as capturing is slow."""

    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator
        self._seen: set[Hashable] = set()
        self._replays: dict[Hashable, Step] = {}

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        """All captures share it, since each stream keeps a cuBLAS workspace."""
        return new_stream(self._generator.device)

    def run(self, step: Callable[..., object], *shape: Hashable) -> None:
        """Call ``step(*shape)``, whose arguments must fix all its launches."""
        key = (step.__name__, *shape)
        if key in self._replays:
            self._replays[key]()
        elif key in self._seen:
            self._replays[key] = run_and_capture(
                lambda: step(*shape), self._generator, self._stream
            )
        else:
            self._seen.add(key)
            step(*shape)
