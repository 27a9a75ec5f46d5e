# The interface of each build: baseline, avx2 and avx512.

from ..._typing import Array
from ..layout import Block, NetworkArrays
from ..learner import LearnerArrays, UpdateRule

VECTOR_LANES: int
USES_BLAS: bool
OPENMP: int

def max_threads() -> int: ...
def processor_runs() -> dict[str, bool]: ...

class Machine:
    n_draws: int
    n_updates: int
    def __init__(self, arrays: NetworkArrays, seed: int) -> None: ...
    def load(self, block: Block, visible: bool) -> None: ...
    def infer(self, block: Block, upward: bool, out: Array) -> None: ...
    def sweep(self, n_rows: int, n_steps: int, upward: bool) -> None: ...
    def prepare_training(self, arrays: LearnerArrays, rule: UpdateRule) -> None: ...
    def train(
        self,
        block: Block,
        bounds: Array,
        ends_batch: Array,
        rates: Array,
        batch_weights: Array,
        row_weights: Array,
    ) -> None: ...
