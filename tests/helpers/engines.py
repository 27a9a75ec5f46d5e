"""The engines that the battery runs on, and stand-ins for a GPU."""

import os
from importlib.util import find_spec

import numpy as np
import pytest
from oracle import SEED, Draws

from sklearn_exprbm._engine.cpu import runtime

# CI sets this, so that the tests of an extra cannot be skipped there.
needs_torch = pytest.mark.skipif(
    not (find_spec("torch") or os.environ.get("SKLEARN_EXPRBM_TEST_EXTRAS")),
    reason="PyTorch is not installed",
)
# The other instruction sets share the build of one of these.
BUILDS = [name for name in runtime.available() if name not in runtime._BUILD_OF]
ENGINES = [*BUILDS, pytest.param("torch", marks=needs_torch)]


def use_cpu_tensors(patch):
    """Let device="cuda" run the GPU engine on the CPU, one operation at a time."""
    import torch

    from sklearn_exprbm._engine.gpu import cuda

    def run_and_keep(step, generator, stream):
        step()
        return step

    torch.set_num_threads(1)
    patch.setattr(cuda, "find", lambda name: torch.device("cpu"))
    patch.setattr(cuda, "new_stream", lambda device: None)
    patch.setattr(cuda, "free_bytes", lambda device: 2**30)
    patch.setattr(cuda, "run_and_capture", run_and_keep)


def use_recorded_steps(patch):
    """Replay steps as a CUDA graph does: the same operations on the same tensors."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_map

    from sklearn_exprbm._engine.gpu import cuda

    class Recorder(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.calls = []

        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            # These move values between the host and the card, which no graph can.
            name = operation.overloadpacket.__name__
            assert name not in ("_local_scalar_dense", "lift_fresh", "nonzero"), name
            self.calls.append((operation, args, kwargs or {}, result))
            return result

        def replay(self):
            made = {}
            for operation, args, kwargs, result in self.calls:
                inputs = tree_map(lambda x: made.get(id(x), x), (args, kwargs))
                output = operation(*inputs[0], **inputs[1])
                if isinstance(result, torch.Tensor):
                    made[id(result)] = output

    def run_and_record(step, generator, stream):
        with Recorder() as recorder:
            step()
        return recorder.replay

    patch.setattr(cuda, "run_and_capture", run_and_record)


def use_oracle_numbers(patch):
    """Give the GPU engine the random numbers of the oracle and the compiled engine."""
    import torch
    from scipy import stats

    from sklearn_exprbm._engine.gpu import lifting
    from sklearn_exprbm._engine.gpu import model as network

    counts = {}

    def tensor(values, like):
        return torch.tensor(values, dtype=torch.float32, device=like.device)

    class OracleDraw(lifting.Draw):
        def __init__(self, generator, like, deviation=None):
            super().__init__(generator, like, deviation)
            self.draws = Draws(SEED)
            self.draws.count = counts[generator] = counts.get(generator, -1) + 1
            self._normals = tensor(self.draws.normal(like.shape), like)

        def random(self, shape):
            return lifting.Lifted(tensor(self.draws.uniform(shape, use=0), self._like))

        def poisson(self, mean):
            ranks = self.draws.uniform(mean.shape, use=2)
            values = np.maximum(stats.poisson.ppf(ranks, mean.tensor.numpy()), 0)
            return lifting.Lifted(tensor(values, self._like))

    use_cpu_tensors(patch)
    patch.setattr(network, "Draw", OracleDraw)
