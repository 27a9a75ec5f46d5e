"""Training one RBM. `fit.fit_rbm` is the place to start reading.

These terms recur:

- The *params* are the hyperparameters as the user gave them, and the *settings* are the
  same with each "auto" resolved.
- The *schema* turns the user's columns into the model's, and the *encoder* then scales
  those. Together they are the *encoding*.
- A matrix is *of one kind* if its columns are homogeneous, as pixels or word counts
  are.
- A *ramp* is one input of an ordinal unit. It rises from 0 to 1 over a part of the
  column's range, so a number's ramps are a piecewise linear thermometer code.
- The *linear start* sets some hidden units to the factors of factor analysis. In a
  ``TabularRBM`` that is the *table model*, whose units are frozen.
- A *trainer* runs the epochs and monitors them. It hands the rows to a *learner*, which
  batches and encodes them for the *engine*, which computes the updates.
"""
