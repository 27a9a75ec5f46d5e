"""The other contestants. Each function prepares some work, and returns it to be timed.

``binary`` is PCD-1 with plain SGD on two Bernoulli layers. ``gaussian`` is CD-1 with
Adam and centring on standardised Gaussian columns and rectified hidden units; its noise
is fixed, which is less work than ExpRBM's default. ``gibbs`` runs binary chains.
"""

from collections.abc import Callable

Work = Callable[[], object]
RATE = 0.05
ADAM_RATE = 1e-4
